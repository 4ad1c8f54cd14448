// In the page of a buyer's status. It reloads only on a change, so that a screen reader does not start over at each poll.
const { state, wait } = document.getElementById('buyer').dataset;
for (let seconds = Number(wait); seconds; ) {
  await new Promise((resolve) => setTimeout(resolve, seconds * 1000));
  const status = await fetch(location.pathname)
    .then((answer) => answer.json())
    .catch(() => undefined);
  if (!status?.units) seconds = 5;
  else if (status.state === state) seconds = status.poll_after;
  else {
    location.reload();
    break;
  }
}
