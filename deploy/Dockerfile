# From the root of a checkout: docker build -f deploy/Dockerfile -t sluice .
FROM node:22-slim AS build
WORKDIR /opt/sluice
COPY package.json package-lock.json .npmrc ./
RUN npm ci --include=dev --ignore-scripts --no-audit --no-fund
COPY tsconfig.json ./
COPY scripts scripts
COPY src src
COPY plugins plugins
RUN npm run build && npm prune --omit=dev --ignore-scripts --no-audit --no-fund

FROM node:22-slim
ENV NODE_ENV=production
COPY --from=build /opt/sluice/node_modules /opt/sluice/node_modules
COPY --from=build /opt/sluice/dist /opt/sluice/dist
COPY package.json gateway.yaml LICENSE /opt/sluice/
COPY examples /opt/sluice/examples
# The second link lets a plugin in any mounted folder import sluice-gateway/sdk.
RUN ln -s /opt/sluice/dist/src/cli/main.js /usr/local/bin/sluice \
  && mkdir /node_modules && ln -s /opt/sluice /node_modules/sluice-gateway \
  && install -d -o node -g node /var/lib/sluice

# The image's `node` user, by number so that Kubernetes can tell that it is not root.
USER 1000:1000
# Mount the folder that holds gateway.yaml here. Without a `database`, set `state_dir: /var/lib/sluice` in it.
WORKDIR /etc/sluice
VOLUME /var/lib/sluice
EXPOSE 8080 9090
ENTRYPOINT ["sluice"]
CMD ["start"]
