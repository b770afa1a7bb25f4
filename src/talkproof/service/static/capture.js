// <talkproof-capture link="CAPTURE_URL">: records a person saying the prompts of one link.
// It fires `talkproof-complete` at the end. Only the backend's own request returns a trusted verdict.
import { CaptureSession } from "./session.js";

class CaptureElement extends HTMLElement {
  static observedAttributes = ["link"];
  #link = null;
  #session;

  connectedCallback() {
    const link = this.isConnected ? this.getAttribute("link") : null;
    if (link === this.#link) return;
    this.#link = link;
    this.#session?.close();
    const onComplete = (detail) => this.dispatchEvent(new CustomEvent("talkproof-complete", { detail, bubbles: true, composed: true }));
    this.#session = link ? new CaptureSession(this, link, { onComplete, autoReturn: this.hasAttribute("auto-return") }) : null;
  }

  attributeChangedCallback() {
    this.connectedCallback();
  }

  disconnectedCallback() {
    this.connectedCallback();
  }
}

customElements.define("talkproof-capture", CaptureElement);
