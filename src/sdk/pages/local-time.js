// Runs in a page that has a <time>, and shows it in the shopper's own zone.

// The page's language, in the shopper's own region if they have one: en-GB for en.
const { lang } = document.documentElement;
const language = navigator.languages.find((tag) => tag.startsWith(`${lang}-`)) ?? lang;
for (const time of document.querySelectorAll('time')) {
  time.textContent = new Date(time.dateTime).toLocaleString(language, { dateStyle: 'long', timeStyle: 'long' });
}
