vcl 4.1;

backend shop { .host = "127.0.0.1"; .port = "@shop@"; }

sub vcl_recv { unset req.http.Cookie; }

sub vcl_backend_response { set beresp.ttl = 1h; }
