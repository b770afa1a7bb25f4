// Decides from the voice activity when to reveal more words, and when the speech has ended.
// Voice activity only shortens each wait, so a microphone that hides the speech cuts off nothing.
import { sleep } from "./api.js";
import { POLL_INTERVAL_MS } from "./camera.js";

const MIN_SPEECH_MS = 150;
const MIN_WORD_GAP_MS = 150;
const MAX_WORD_MS = 650;
const IDLE_MS = 600;
// A reader who never pauses may be slower than the count of words suggests.
const PART_INTERVAL_MS = { min: 1400, withoutPause: 1900, max: 2500 };
export const LAST_PART = { minMs: 2200, silenceMs: 1000, maxMs: 4500 };
export const WHOLE_PROMPT = { minMs: 4000, silenceMs: 2000, maxMs: 20_000 };

/** Follows the reader of one prompt. */
export class Pacer {
  #camera;
  #begunWordCount = 0;
  #wordStartMs = -Infinity;
  #silenceMs = Infinity; // it is summed over polls, because none runs while words are requested

  constructor(camera) {
    this.#camera = camera;
  }

  /** Wait until the reader begins the last of `shownCount` words, so that they never fall behind. */
  waitForNextPart(shownCount, roundTripMs) {
    return this.#watchSpeech(({ elapsedMs, silenceMs, hasPaused, hasSpoken }) => {
      if (hasSpoken && silenceMs >= IDLE_MS) this.#begunWordCount = shownCount;
      this.#begunWordCount = Math.min(this.#begunWordCount, shownCount);
      const interval = this.#begunWordCount < shownCount ? "max" : hasPaused ? "min" : "withoutPause";
      return elapsedMs + Math.min(roundTripMs, 500) >= PART_INTERVAL_MS[interval];
    });
  }

  waitForEndOfSpeech(limits) {
    return this.#watchSpeech(({ elapsedMs, silenceMs, hasSpoken }) => {
      return elapsedMs >= limits.maxMs || (hasSpoken && elapsedMs >= limits.minMs && silenceMs >= limits.silenceMs);
    });
  }

  /** Poll the voice activity until `isDone` accepts it, or the recording stops. */
  async #watchSpeech(isDone) {
    const startMs = performance.now();
    let [speechMs, hasPaused] = [0, false];
    while (this.#camera.isRecording) {
      await sleep(POLL_INTERVAL_MS);
      const nowMs = performance.now();
      const followsPause = this.#silenceMs >= MIN_WORD_GAP_MS;
      hasPaused ||= followsPause;
      if (this.#camera.isSpeaking) {
        if (followsPause || nowMs - this.#wordStartMs > MAX_WORD_MS) [this.#begunWordCount, this.#wordStartMs] = [this.#begunWordCount + 1, nowMs];
        [speechMs, this.#silenceMs] = [speechMs + POLL_INTERVAL_MS, 0];
      } else this.#silenceMs += POLL_INTERVAL_MS;
      if (isDone({ elapsedMs: nowMs - startMs, silenceMs: this.#silenceMs, hasPaused, hasSpoken: speechMs >= MIN_SPEECH_MS })) return;
    }
  }
}
