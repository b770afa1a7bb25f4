// The capture card, in a shadow root. It renders text only as text.

const TEMPLATE = `
  <link rel="stylesheet" href="${new URL("capture.css", import.meta.url)}">
  <div id="container"><div class="card" id="card">
    <div>
      <div id="steps" class="note" hidden><span id="step"></span><progress id="progress" aria-labelledby="step"></progress></div>
      <h2 id="title" tabindex="-1"></h2>
      <p id="text" role="status"></p>
      <p id="prompt" role="alert" aria-atomic="false"></p>
    </div>
    <div id="devices" hidden>
      <div id="camera">
        <video id="preview" autoplay muted playsinline aria-label="Your camera, mirrored"></video>
        <div id="guide"></div><div id="indicator" hidden>● Recording</div>
      </div>
      <label id="microphone" class="note">Microphone <meter id="level"></meter></label>
    </div>
    <div>
      <progress id="waiting" aria-labelledby="title" hidden></progress>
      <p id="consent" class="note" hidden></p>
      <button id="action" type="button" hidden></button>
      <p id="attempts" class="note" hidden></p>
    </div>
  </div></div>`;

export class CaptureView {
  #elements;
  #wordCount = 0;

  /** Replace the contents of `host`. An earlier view is then detached, and has no effect. */
  constructor(host) {
    const root = host.shadowRoot ?? host.attachShadow({ mode: "open" });
    root.innerHTML = TEMPLATE;
    this.#elements = Object.fromEntries(Array.from(root.querySelectorAll("[id]"), (element) => [element.id, element]));
  }

  render({ title, text = "", consent = "", attempts = "", button = "", onAction, statusClass = "", hasCamera, step, waiting }) {
    const { card, action, progress, title: heading } = this.#elements;
    for (const [id, value] of Object.entries({ title, text, consent, attempts, action: button, prompt: "" })) {
      this.#elements[id].textContent = value;
    }
    for (const [id, isVisible] of Object.entries({ consent, attempts, waiting, action: button, devices: hasCamera, steps: step, indicator: false })) {
      this.#elements[id].hidden = !isVisible;
    }
    if (step) {
      this.#elements.step.textContent = `Recording ${step.index + 1} of ${step.count}`;
      progress.value = step.index / step.count;
    }
    this.#wordCount = 0;
    card.className = `card ${statusClass} ${hasCamera ? "has-camera" : ""}`;
    this.setAction(onAction);
    (button ? action : heading).focus({ preventScroll: true });
    if (hasCamera) card.scrollIntoView({ block: "nearest" });
  }

  /** Without `onAction`, the button keeps the focus but does nothing. */
  setAction(onAction) {
    this.#elements.action.onclick = onAction ?? null;
    this.#elements.action.setAttribute("aria-disabled", !onAction);
  }

  /** Append the new words, so that a screen reader announces only those. */
  showWords({ words, word_count: totalCount }, language) {
    const { prompt } = this.#elements;
    prompt.lang = language;
    prompt.classList.toggle("numerals", /^\d+$/.test(words.join("")));
    prompt.classList.toggle("incomplete", words.length < totalCount);
    prompt.append(`${words.slice(this.#wordCount).join(" ")} `);
    this.#wordCount = words.length;
    prompt.scrollIntoView({ block: "nearest" });
  }

  /** Without `fraction`, the progress bar is indeterminate. */
  showProgress(title, text, fraction) {
    for (const [id, value] of Object.entries({ title, text })) {
      if (this.#elements[id].textContent !== value) this.#elements[id].textContent = value;
    }
    if (fraction === undefined) this.#elements.waiting.removeAttribute("value");
    else this.#elements.waiting.value = fraction;
  }

  showRecordingIndicator() {
    this.#elements.indicator.hidden = false;
  }

  showStream(stream) {
    this.#elements.preview.srcObject = stream;
  }

  showLevel(level) {
    this.#elements.level.value = level;
  }

  remove() {
    this.#elements.container.remove();
  }
}
