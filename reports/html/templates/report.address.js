// The filters and the open cell live in the URL's fragment, and each change of them is a step that Back undoes.

const urlParameters = () => new URLSearchParams(location.hash.slice(1));
let goingBack = false, afterGoingBack = [];

function addressWith(values) {
  const parameters = urlParameters();
  for (const [name, value] of Object.entries(values)) {
    parameters.delete(name);
    for (const each of [value].flat()) if (each) parameters.append(name, each);
  }
  return `#${parameters}`;
}

// The browser goes back in its own time, and would undo a step taken meanwhile.
const whenSettled = (action) => (goingBack ? afterGoingBack.push(action) : action());

// `step` says what the user did. With `merges`, several of one kind in a row are one, as the letters of a search are.
function takeStep(step, values, merges = false) {
  whenSettled(() => {
    const replaces = merges && history.state?.step === step;
    history[replaces ? "replaceState" : "pushState"]({ step }, "", addressWith(values));
  });
}

const amendStep = (values) => whenSettled(() => history.replaceState(history.state ?? {}, "", addressWith(values)));

// Where the page was opened on that step, there is nothing of it to go back to.
function undoStep(step, values) {
  whenSettled(() => {
    if (history.state?.step !== step) return amendStep(values);
    goingBack = true;
    history.back();
  });
}

// Calls `follow` when the address changes from outside, and tells it whether this is a link that is new to the page.
function watchAddress(follow) {
  addEventListener("popstate", () => {
    if (!goingBack) return follow(history.state === null);
    const waiting = afterGoingBack;
    goingBack = false;
    afterGoingBack = [];
    waiting.forEach(whenSettled);
  });
}
