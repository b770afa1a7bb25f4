// Commits each chunk of a recording as it appears, and sends its bytes at the uplink's pace.
import { ApiError, createOfflineError, sleep } from "./api.js";

const PROBE_BYTES = 24_000;
const BITS_PER_SECOND = { min: 400_000, max: 1_500_000 };
const WINDOW_BYTES = { min: 6000, max: 2 ** 20 };
const MAX_QUEUE_DELAY_MS = 120; // commitments wait in the same queues as the bytes
const COMMIT_TIMEOUT_MS = 2000;
const STALL_TIMEOUT_MS = 10_000;
const RESULT_TIMEOUT_MS = 60_000;
const MAX_PENDING_COMMITS = 3;
const POST_DELAYS_MS = [0, 1000, 2000, 4000, 8000]; // long enough to change networks
const RETRIABLE_CODES = ["offline", "too_slow", "busy"];

const clamp = (value, { min, max }) => Math.round(Math.min(max, Math.max(min, value)));

/** Time an empty request and a full one. A connection that fails the test counts as the slowest. */
export async function measureUplink(sendRequest) {
  async function timeProbe(byteCount) {
    const [body, startMs] = [new Blob([crypto.getRandomValues(new Uint8Array(byteCount))]), performance.now()];
    await sendRequest("POST", "/v1/capture/probe", body, { timeoutMs: 3000 });
    return performance.now() - startMs;
  }
  try {
    // The first requests may include a preflight and a handshake.
    const roundTripMs = Math.min(await timeProbe(1), await timeProbe(1), await timeProbe(1));
    const bitsPerSecond = (8000 * PROBE_BYTES) / Math.max(1, (await timeProbe(PROBE_BYTES)) - roundTripMs);
    return { roundTripMs, videoBitsPerSecond: clamp(0.7 * bitsPerSecond, BITS_PER_SECOND) };
  } catch {
    return { roundTripMs: 500, videoBitsPerSecond: BITS_PER_SECOND.min };
  }
}

async function readChunk(blob) {
  const buffer = await blob.arrayBuffer();
  const hash = new Uint8Array(await crypto.subtle.digest("SHA-256", buffer));
  return { buffer, digest: { sha256: Array.from(hash, (byte) => byte.toString(16).padStart(2, "0")).join(""), size: blob.size } };
}

/** Sends bytes through a WebSocket, with no more of them in flight than keeps the delay low. */
class SocketSender {
  #socket;
  #unsent = new Uint8Array();
  #inFlight = [];
  #windowBytes = WINDOW_BYTES.min;
  #minDelayMs = Infinity;
  #isComplete = false;
  #timer;

  constructor({ origin, token }, path, onProgress) {
    this.result = new Promise((resolve, reject) => {
      this.abort = () => reject(createOfflineError());
      try {
        this.#socket = new WebSocket(origin.replace(/^http/, "ws") + path, ["bearer", token]);
      } catch {
        return this.abort(); // Safari throws if a Content-Security-Policy forbids it
      }
      this.#socket.onopen = () => this.#sendBytes();
      this.#socket.onclose = this.abort;
      this.#socket.onmessage = ({ data }) => {
        const { received, state, error } = JSON.parse(data);
        if (state) return resolve(state);
        if (error) return reject(new ApiError(error));
        onProgress(received);
        this.#handleAcknowledgement();
      };
      this.#setTimeout(STALL_TIMEOUT_MS);
    }).finally(() => {
      clearTimeout(this.#timer);
      this.#socket?.close();
    });
    this.result.catch(() => {}); // it is awaited only after the recording
  }

  addBytes(buffer) {
    const unsent = new Uint8Array(this.#unsent.length + buffer.byteLength);
    unsent.set(this.#unsent);
    unsent.set(new Uint8Array(buffer), this.#unsent.length);
    this.#unsent = unsent;
    this.#sendBytes();
  }

  end() {
    this.#isComplete = true;
    this.#sendBytes();
  }

  #handleAcknowledgement() {
    const { size, timeMs } = this.#inFlight.shift();
    const delayMs = performance.now() - timeMs;
    this.#minDelayMs = Math.min(this.#minDelayMs, delayMs);
    const isCongested = delayMs > this.#minDelayMs + MAX_QUEUE_DELAY_MS;
    this.#windowBytes = clamp(this.#windowBytes + (isCongested ? -size / 2 : size / 2), WINDOW_BYTES);
    this.#setTimeout(this.#inFlight.length ? STALL_TIMEOUT_MS : RESULT_TIMEOUT_MS);
    this.#sendBytes();
  }

  #sendBytes() {
    if (this.#socket?.readyState !== WebSocket.OPEN) return;
    while (this.#unsent.length && this.#inFlight.reduce((sum, { size }) => sum + size, 0) < this.#windowBytes) {
      const message = this.#unsent.subarray(0, this.#windowBytes >> 2);
      this.#unsent = this.#unsent.subarray(message.length);
      if (this.#inFlight.push({ size: message.length, timeMs: performance.now() }) === 1) this.#setTimeout(STALL_TIMEOUT_MS);
      this.#socket.send(message);
    }
    if (this.#isComplete && !this.#unsent.length) {
      this.#isComplete = false; // the end marker is sent once
      this.#socket.send(new Uint8Array());
    }
  }

  #setTimeout(timeoutMs) {
    clearTimeout(this.#timer);
    this.#timer = setTimeout(this.abort, timeoutMs);
  }
}

/** Send the whole recording in one request. Unlike fetch, XMLHttpRequest reports its progress. */
function postRecording({ origin, token }, path, recording, onProgress) {
  const request = Object.assign(new XMLHttpRequest(), { responseType: "json" });
  let timer;
  function handleProgress({ loaded }) {
    clearTimeout(timer);
    timer = setTimeout(() => request.abort(), loaded < recording.size ? 2 * STALL_TIMEOUT_MS : RESULT_TIMEOUT_MS);
    onProgress(loaded);
  }
  return new Promise((resolve, reject) => {
    request.upload.onprogress = handleProgress;
    request.onloadend = () => {
      clearTimeout(timer);
      if (!request.response) reject(createOfflineError());
      else request.status === 200 ? resolve(request.response) : reject(new ApiError(request.response));
    };
    request.open("POST", origin + path);
    request.setRequestHeader("Authorization", `Bearer ${token}`);
    request.setRequestHeader("Content-Type", "application/octet-stream");
    request.send(recording);
    handleProgress({ loaded: 0 });
  });
}

export class Upload {
  chunks = [];
  sentByteCount = 0;
  #client;
  #path;
  #sender;
  #contents = [];
  #lastCommit;
  #pendingCount = 0;
  #committedCount = 0;
  #hasEnded = false;
  #isCommitted = false;
  #isClosed = false;

  /** `client` has the `origin`, the `token` and their `sendRequest`. */
  constructor(client, promptId) {
    this.#client = client;
    this.#path = `/v1/capture/prompts/${promptId}`;
    this.#sender = new SocketSender(client, `${this.#path}/recording`, (count) => (this.sentByteCount = count));
  }

  addChunk(chunk) {
    this.chunks.push(chunk);
    this.#contents.push(readChunk(chunk));
    // The next request repeats whatever this one fails to commit.
    if (this.#pendingCount < MAX_PENDING_COMMITS) this.#lastCommit = this.#commitChunks({ timeoutMs: COMMIT_TIMEOUT_MS }).catch(() => {});
  }

  /** Commit the end of the recording, send the rest of it, and return the link's new state. */
  async finish() {
    this.#hasEnded = true;
    await this.#lastCommit;
    if (!this.#isCommitted) await this.#commitChunks({ isIdempotent: true });
    this.#sender.end();
    // A proxy may refuse WebSockets, and any replica can take the committed bytes from the start.
    for (let [result, postCount] = [this.#sender.result, 0]; ; postCount++) {
      try {
        return await result;
      } catch (error) {
        if (!RETRIABLE_CODES.includes(error.code) || postCount === POST_DELAYS_MS.length) throw error;
        await sleep(POST_DELAYS_MS[postCount]);
        if (this.#isClosed) throw error;
      }
      result = postRecording(this.#client, `${this.#path}/recording`, new Blob(this.chunks), (count) => (this.sentByteCount = count));
    }
  }

  close() {
    this.#isClosed = true;
    this.#sender.abort();
  }

  /** Commit every unacknowledged chunk, and then send its bytes. Calls overlap, so that none waits for a round trip. */
  async #commitChunks(options) {
    this.#pendingCount++;
    try {
      const contents = await Promise.all(this.#contents);
      const isFinal = this.#hasEnded && contents.length === this.chunks.length;
      const chunks = contents.slice(this.#committedCount).map(({ digest }) => digest);
      await this.#client.sendRequest("POST", `${this.#path}/commitments`, { start_index: this.#committedCount, chunks, is_final: isFinal }, options);
      while (this.#committedCount < contents.length) this.#sender.addBytes(contents[this.#committedCount++].buffer);
      this.#isCommitted ||= isFinal;
    } finally {
      this.#pendingCount--;
    }
  }
}
