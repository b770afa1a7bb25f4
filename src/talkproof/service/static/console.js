// The operator's console. It stores only the API key, and fetches everything else.
import { createClient } from "./api.js";
import { createBadge, createElement, createNote, createRow, createTime, renderPlots, renderVerdict } from "./results.js";
import { CaptureSession } from "./session.js";

const $ = (selector) => document.querySelector(selector);
const sendRequest = (...request) => createClient("", sessionStorage.apiKey)(...request);
let cueDescriptions, captureSession;

/** Wrap a handler to display its errors, and to sign out if the API key is rejected. */
const withErrorHandling = (handler) => async (event) => {
  $("#error").textContent = "";
  try {
    await handler(event);
  } catch (error) {
    if (error.code === "unauthorized") signOut();
    $("#error").textContent = error.code === "unauthorized" ? "That API key was not accepted." : error.message;
  }
};

function showView(view) {
  for (const section of document.querySelectorAll("section")) section.hidden = section.id !== `${view}-view`;
  for (const link of document.querySelectorAll("nav a")) link.ariaCurrent = link.hash === `#${view}`;
  $("nav").hidden = $("#sign-out").hidden = view === "key";
  captureSession?.close();
}

function signOut() {
  sessionStorage.clear();
  showView("key");
}

async function handleRoute() {
  if (location.hash.startsWith("#tp_")) {
    sessionStorage.apiKey = location.hash.slice(1);
    history.replaceState(null, "", "#try");
  }
  if (!sessionStorage.apiKey) return showView("key");
  cueDescriptions = await sendRequest("GET", "/console/cues"); // also validates the key
  const view = ["check", "people", "audit"].find((name) => location.hash === `#${name}`) ?? "try";
  showView(view);
  if (view === "people") await loadTablePage($("#people-view"), "/v1/people", "after", (page) => page.people.map(createPersonRow));
  if (view === "audit") await loadTablePage($("#audit-view"), "/v1/audit", "before", (page) => page.entries.map(createAuditRow));
}

async function loadTablePage(section, path, cursorName, createRows, cursorValue = null) {
  const page = await sendRequest("GET", cursorValue === null ? path : `${path}?${cursorName}=${encodeURIComponent(cursorValue)}`);
  section.querySelector("tbody")[cursorValue === null ? "replaceChildren" : "append"](...createRows(page));
  const moreButton = section.querySelector(".more");
  moreButton.hidden = page.next === null;
  moreButton.onclick = withErrorHandling(() => loadTablePage(section, path, cursorName, createRows, page.next));
}

function createPersonRow({ name, enrolled_at: enrolledAt, models }) {
  const onclick = withErrorHandling(async () => {
    if (!confirm(`Erase the templates of ${name}? This cannot be undone.`)) return;
    await sendRequest("DELETE", `/v1/people/${encodeURIComponent(name)}`);
    row.remove();
  });
  const deleteButton = createElement("button", { className: "quiet", ariaLabel: `Delete ${name}`, onclick }, "Delete");
  const row = createRow([name, createTime(enrolledAt), createElement("span", { className: "note" }, Object.values(models).join(", ")), deleteButton]);
  return row;
}

function createAuditRow({ at, action, person, outcome, details }) {
  const scores = Object.entries(details.scores ?? {}).map(([cue, score]) => `${cue} ${score.toFixed(1)}`);
  const summary = [details.reason, ...scores].filter(Boolean).join(", ");
  return createRow([createTime(at), action.replace("_", " "), person ?? "", createBadge(outcome), createElement("span", { className: "note" }, summary)]);
}

async function startCaptureSession(event) {
  event.preventDefault();
  const body = { person: $("#person").value.trim().normalize(), purpose: event.submitter.value, attempts: 1, language: $("#language").value };
  const challenge = await sendRequest("POST", "/v1/challenges", body).catch((error) => {
    if (error.code !== "person_exists" || !confirm(`Replace the enrollment of ${body.person}?`)) throw error;
    return sendRequest("POST", "/v1/challenges", { ...body, replace: true });
  });
  let recording;
  const onComplete = withErrorHandling(async () => {
    const result = await sendRequest("GET", `/v1/challenges/${challenge.id}`);
    if (!result.verdict) return;
    $("#try-result").replaceChildren(...renderVerdict(result.person, result, cueDescriptions));
    // The service stores no recording, so upload the browser's copy for the plots.
    if (recording) $("#try-result").append(...renderPlots(await sendRequest("POST", "/v1/check?plots=true", recording)));
  });
  $("#try-result").replaceChildren(createNote("Waiting for the recording."));
  captureSession?.close();
  const link = new URL(new URL(challenge.capture_url).hash, location.href);
  captureSession = new CaptureSession($("#capture"), link, { onComplete, onRecording: (blob) => (recording = blob) });
}

/** Check each file in turn. Each has its own element, which a later choice detaches. */
async function checkFiles(files) {
  const panels = files.map((file) => createElement("div", {}, createNote(`Checking ${file.name}…`)));
  if (files.length) $("#check-result").replaceChildren(...panels);
  for (const [index, file] of files.entries()) {
    if (!panels[index].isConnected) return;
    try {
      const result = await sendRequest("POST", "/v1/check?plots=true", file);
      panels[index].replaceChildren(...renderVerdict(file.name, result, cueDescriptions), ...renderPlots(result));
    } catch (error) {
      panels[index].replaceChildren(createNote(`${file.name} was not checked. ${error.message}`));
      if (error.code === "unauthorized") throw error;
    }
  }
}

$("#key-form").onsubmit = withErrorHandling((event) => {
  event.preventDefault();
  sessionStorage.apiKey = $("#key").value.trim();
  event.target.reset();
  return handleRoute();
});
$("#sign-out").onclick = () => {
  sessionStorage.clear();
  location.reload();
};
$("#try-form").onsubmit = withErrorHandling(startCaptureSession);
$("#file").onchange = withErrorHandling(({ target }) => {
  const files = [...target.files];
  target.value = ""; // or choosing the same file again would fire no event
  return checkFiles(files);
});
$("#drop").ondragover = $("#drop").ondragleave = (event) => {
  event.preventDefault();
  $("#drop").classList.toggle("over", event.type === "dragover");
};
$("#drop").ondrop = withErrorHandling((event) => {
  event.preventDefault();
  $("#drop").classList.remove("over");
  return checkFiles([...event.dataTransfer.files]);
});
addEventListener("hashchange", withErrorHandling(handleRoute));
withErrorHandling(handleRoute)();
