// The steps of one capture link, from consent to the end.
import { ApiError, createClient, sleep } from "./api.js";
import { Camera } from "./camera.js";
import { LAST_PART, Pacer, WHOLE_PROMPT } from "./pacing.js";
import { Upload, measureUplink } from "./upload.js";
import { CaptureView } from "./view.js";

const CONSENT = {
  enroll: "By going on, you agree to a recording of your face and voice being turned into an encrypted template, which is kept to recognize you. The recording itself is not kept.",
  verify: "By going on, you agree to a recording of your face and voice being compared with your enrollment. The recording is not kept.",
};
const CAMERA_ERROR_MESSAGES = {
  NotAllowedError: "Access was denied. Allow the camera and microphone for this site, from the icon by the address bar, then try again.",
  NotFoundError: "No camera or microphone was found. Plug one in, or open this link on your phone.",
  NotReadableError: "Another app is using the camera. Close it, then try again.",
};
const POLICY_MESSAGE = "This site's Permissions-Policy blocks the camera or the microphone. Your browser's settings cannot change that: please tell the site's owner.";
const UNSUPPORTED_MESSAGE = "This browser cannot record here. Open the link in a current browser, over HTTPS.";
const LOST_RECORDING_HINT = "Your connection was too slow or was lost, so the recording did not arrive. Try a steadier one.";
const NEW_LINK_HINT = "Go back to where you started, and ask for a new link.";
const LANGUAGE_NAMES = new Intl.DisplayNames(["en"], { type: "language" });
const DOUBLE_TAP_MS = 700; // a second tap must not start or end the recording
const SLOW_UPLOAD_MS = 2000;
const PROMPT_TIMEOUT_MS = 60_000;
const MAX_RESULT_POLLS = 40;
const RETURN_DELAY_MS = 1200;

const formatCount = (count, noun) => `${count} ${noun}${count === 1 ? "" : "s"}`;

function describeCameraError(error) {
  const policy = document.permissionsPolicy ?? document.featurePolicy;
  if (policy && !(policy.allowsFeature("camera") && policy.allowsFeature("microphone"))) return POLICY_MESSAGE;
  const message = CAMERA_ERROR_MESSAGES[error.name] ?? UNSUPPORTED_MESSAGE;
  // Only Chromium tells a policy's refusal from the user's.
  return error.name === "NotAllowedError" && !policy && top !== self ? `${message} If it is allowed already, this site blocks it: please tell the site's owner.` : message;
}

export class CaptureSession {
  #view;
  #options;
  #client;
  #state;
  #camera;
  #uplink;
  #upload;
  #isClosed = false;

  /** `options` has `onComplete`, and may have `onRecording` and `autoReturn`. */
  constructor(host, link, options) {
    this.#view = new CaptureView(host);
    this.#options = options;
    this.#runStep(() => this.#openLink(link));
  }

  /** Stop at once. A closed session shows nothing and calls nothing back. */
  close() {
    this.#isClosed = true;
    this.#closeCamera();
    this.#upload?.close();
    this.#view.remove();
  }

  #render({ onAction, ...view }) {
    const { purpose, attempts_left: attemptCount, recordings_kept: index, recordings_needed: count } = this.#state ?? {};
    this.#view.render({
      ...view,
      hasCamera: Boolean(this.#camera),
      step: this.#camera && count > 1 && { index, count },
      attempts: view.showAttempts && purpose === "verify" ? `${formatCount(attemptCount, "attempt")} left` : "",
      onAction: onAction && (() => this.#runStep(onAction)),
    });
  }

  async #runStep(step) {
    try {
      await step();
    } catch (error) {
      if (this.#isClosed) return;
      if (["link_closed", "locked_out"].includes(error.code)) return this.#runStep(() => this.#loadState());
      if (error.code === "unauthorized") return this.#finish("This link is not valid", NEW_LINK_HINT);
      this.#closeCamera();
      this.#render({ title: "We cannot go on just now", text: error.message, statusClass: "failed", button: "Try again", onAction: () => this.#loadState() });
    }
  }

  async #openLink(link) {
    await sleep(0); // the host page may not have added its listener yet
    const [, origin, token] = /^(https?:\/\/[^/?#\s]+)[^#]*#([\w-]+)/i.exec(String(link).trim()) ?? [];
    if (!token) throw new ApiError({ code: "unauthorized" });
    this.#client = { origin, token, sendRequest: createClient(origin, token) };
    return this.#loadState();
  }

  /** Fetch the state. If an upload's response was lost, wait for its result. */
  async #fetchState() {
    for (let pollCount = 0; !this.#isClosed; pollCount++) {
      this.#state = await this.#client.sendRequest("GET", "/v1/capture", undefined, { isIdempotent: true });
      if (!this.#state.is_scoring || pollCount === MAX_RESULT_POLLS) return;
      if (pollCount === 0) this.#render({ title: "Checking", waiting: true });
      await sleep(1000);
    }
  }

  async #loadState() {
    await this.#fetchState();
    return this.#showState();
  }

  async #showState(hint = this.#state.hint) {
    if (this.#isClosed) return;
    const { status, purpose, attempts_left: attemptCount, lockout_s: lockoutS, recordings_needed: requiredCount } = this.#state;
    if (status === "passed") return this.#finish(purpose === "enroll" ? "You are set up" : "Thank you, it is you", "There is nothing more to do here.");
    if (status === "expired") return this.#finish("This link has expired", NEW_LINK_HINT);
    if (status === "open" && (lockoutS || !attemptCount)) {
      // The service refuses this prompt, and so completes the link for the site's backend.
      await this.#client.sendRequest("POST", "/v1/capture/prompts", undefined, { timeoutMs: PROMPT_TIMEOUT_MS }).catch((error) => {
        if (!["link_closed", "locked_out"].includes(error.code)) throw error;
      });
    }
    if (lockoutS) return this.#finish("Please come back later", `There were too many attempts. Try again in ${formatCount(Math.ceil(lockoutS / 60), "minute")}, from where you started.`);
    if (!attemptCount) return this.#finish("We could not confirm it", `${hint ?? ""} This link has no attempts left. ${NEW_LINK_HINT}`);
    if (this.#camera) return this.#showReadyView(hint);
    this.#render({
      title: purpose === "enroll" ? "Set up your face and voice" : "Confirm that it is you",
      text: hint ?? `You will read ${requiredCount > 1 ? `${requiredCount} short phrases` : "a short phrase"} aloud, looking at your camera. Find a quiet spot with light on your face.`,
      consent: CONSENT[purpose],
      showAttempts: true,
      button: "Agree and turn on camera",
      onAction: () => this.#openCamera(),
    });
  }

  async #openCamera() {
    this.#closeCamera();
    this.#render({ title: "Allow your camera", text: "Your browser is asking for the camera and microphone." });
    this.#uplink = measureUplink(this.#client.sendRequest);
    try {
      this.#camera = await Camera.open((level) => this.#view.showLevel(level));
    } catch (error) {
      return this.#render({ title: "We cannot use your camera", text: describeCameraError(error), statusClass: "failed", button: "Try again", onAction: () => this.#openCamera() });
    }
    if (this.#isClosed) return this.#closeCamera();
    this.#view.showStream(this.#camera.stream);
    this.#showReadyView();
  }

  /** Outside English the prompt is numerals: how to say them. Otherwise an empty string. */
  get #digitInstruction() {
    const { language } = this.#state;
    return language === "en" ? "" : `one by one, in ${LANGUAGE_NAMES.of(language)}`;
  }

  #showReadyView(hint) {
    const readFirst = this.#state.read_first;
    const [noun, instruction] = this.#digitInstruction ? ["digits", `Say them ${this.#digitInstruction}.`] : ["words", "Read them aloud, once."];
    this.#render({
      title: hint ? "Let us try that again" : "Put your face in the oval",
      text: hint ?? `When you start, ${noun} appear here${readFirst ? "" : ", two at a time"}. ${instruction}`,
      showAttempts: true,
      button: hint ? "Try again" : readFirst ? `Show the ${noun}` : "Start recording",
      onAction: () => this.#requestPrompt(),
    });
  }

  async #requestPrompt() {
    if (!this.#camera?.isLive) return this.#openCamera();
    this.#camera.resumeAudio();
    this.#render({ title: "Get ready", button: "Start recording" });
    const uplink = await this.#uplink;
    if (this.#isClosed) return;
    const prompt = await this.#client.sendRequest("POST", "/v1/capture/prompts", undefined, { timeoutMs: PROMPT_TIMEOUT_MS });
    if (this.#isClosed) return;
    const onAction = () => this.#runAttempt(prompt, uplink);
    const title = this.#digitInstruction ? `Say these digits ${this.#digitInstruction}` : "Read this aloud";
    const text = "Within half a minute, press the button, say them, and press it again.";
    this.#render(this.#state.read_first ? { title, text, button: "Record" } : { title, button: "I have said it" });
    this.#view.showWords(prompt, this.#state.language);
    if (!this.#state.read_first) return onAction();
    await sleep(DOUBLE_TAP_MS);
    this.#view.setAction(() => this.#runStep(onAction));
  }

  async #runAttempt(prompt, uplink) {
    const upload = (this.#upload = new Upload(this.#client, prompt.id));
    const recordingCount = this.#state.recordings_kept;
    try {
      await this.#recordPrompt(prompt, uplink, upload);
      if (this.#isClosed) return;
      this.#options.onRecording?.(new Blob(upload.chunks));
      this.#state = await this.#finishUpload(upload);
    } catch (error) {
      if (!(error instanceof ApiError) || this.#isClosed) throw error;
      upload.close();
      this.#render({ title: "Reconnecting", text: "Your connection was interrupted.", waiting: true });
      await this.#fetchState(); // the recording may have been scored nonetheless
      this.#uplink = measureUplink(this.#client.sendRequest);
      const hint = ["offline", "too_slow", "prompt_spent", "not_committed"].includes(error.code) ? LOST_RECORDING_HINT : error.message;
      if (this.#state.recordings_kept === recordingCount) return this.#showState(this.#state.hint ?? hint);
    }
    return this.#showState();
  }

  /** Change no text but the prompt: a screen reader would announce it during the recording. */
  async #recordPrompt(prompt, uplink, upload) {
    const camera = this.#camera;
    const pacer = new Pacer(camera);
    const stopped = camera.record(uplink.videoBitsPerSecond, (chunk) => upload.addChunk(chunk));
    this.#view.setAction(null);
    this.#view.showRecordingIndicator();
    const minDuration = sleep(2 * DOUBLE_TAP_MS);
    try {
      while (prompt.words.length < prompt.word_count) {
        await pacer.waitForNextPart(prompt.words.length, uplink.roundTripMs);
        if (!camera.isRecording) break;
        const body = { start_index: prompt.words.length };
        prompt = await this.#client.sendRequest("POST", `/v1/capture/prompts/${prompt.id}/words`, body, { isIdempotent: true });
        this.#view.showWords(prompt, this.#state.language);
      }
      minDuration.then(() => camera.isRecording && this.#view.setAction(() => camera.stop()));
      await Promise.race([stopped, pacer.waitForEndOfSpeech(this.#state.read_first ? WHOLE_PROMPT : LAST_PART)]);
    } finally {
      camera.stop();
      await stopped;
    }
  }

  async #finishUpload(upload) {
    const [startMs, totalByteCount] = [performance.now(), new Blob(upload.chunks).size];
    const showProgress = () => {
      const isSlow = performance.now() - startMs > SLOW_UPLOAD_MS;
      if (!isSlow || upload.sentByteCount >= totalByteCount) return this.#view.showProgress("Checking", "");
      this.#view.showProgress("Sending your recording", "Your connection is slow. Please keep this page open.", upload.sentByteCount / totalByteCount);
    };
    this.#render({ title: "Checking", waiting: true });
    const timer = setInterval(showProgress, 200);
    return upload.finish().finally(() => clearInterval(timer));
  }

  #finish(title, text) {
    if (this.#isClosed) return;
    this.#closeCamera();
    const { id = null, return_url: returnUrl = null, status } = this.#state ?? {};
    const url = returnUrl && new URL(returnUrl);
    url?.searchParams.set("challenge", id);
    const returnToSite = () => this.#isClosed || location.replace(url);
    this.#render({ title, text, statusClass: status === "passed" ? "passed" : "failed", button: url ? `Back to ${url.hostname}` : "", onAction: returnToSite });
    if (url && status === "passed" && this.#options.autoReturn) setTimeout(returnToSite, RETURN_DELAY_MS);
    this.#options.onComplete({ id, returnUrl });
  }

  #closeCamera() {
    this.#camera?.close();
    this.#camera = null;
  }
}
