// The camera and the microphone: their level, their voice activity and their recorder.

const MIME_TYPES = ["video/webm;codecs=vp8,opus", "video/mp4"];
// Safari 18.4 added WebM, and records it without the phone's rotation (WebKit bug 290223).
if (navigator.vendor === "Apple Computer, Inc.") MIME_TYPES.reverse();
const TIMESLICE_MS = 250; // a minimum: MP4 chunks last a second or more, and some are empty
const AUDIO_BITS_PER_SECOND = 64_000;
export const POLL_INTERVAL_MS = 50;
const HISTORY_LENGTH = 5000 / POLL_INTERVAL_MS;
const MIN_LEVEL_DB = -90;
const MIN_SNR_DB = 10;
const SPEECH_RANGE_DB = 25;

export class Camera {
  #levelsDb = [];
  #audioContext;
  #source;
  #timer;
  #recorder;

  static async open(onLevel) {
    const audioContext = new AudioContext(); // Safari suspends a context created outside the click handler
    try {
      const stream = await navigator.mediaDevices.getUserMedia({
        video: { facingMode: "user", width: 640, height: 480, frameRate: 30 },
        // These filters delay the audio and distort the voice.
        audio: { echoCancellation: false, noiseSuppression: false },
      });
      return new Camera(stream, audioContext, onLevel);
    } catch (error) {
      audioContext.close();
      throw error;
    }
  }

  constructor(stream, audioContext, onLevel) {
    this.stream = stream;
    this.#audioContext = audioContext;
    const analyzer = new AnalyserNode(audioContext);
    const samples = new Float32Array(analyzer.fftSize);
    this.#source = audioContext.createMediaStreamSource(stream);
    this.#source.connect(analyzer);
    this.#timer = setInterval(() => {
      analyzer.getFloatTimeDomainData(samples);
      const power = samples.reduce((sum, sample) => sum + sample * sample, 0) / samples.length;
      const levelDb = Math.max(MIN_LEVEL_DB, 10 * Math.log10(power));
      this.#levelsDb = [...this.#levelsDb.slice(1 - HISTORY_LENGTH), levelDb];
      onLevel(1 + levelDb / 70);
    }, POLL_INTERVAL_MS);
    this.resumeAudio();
  }

  get isLive() {
    return this.stream.getTracks().every((track) => track.readyState === "live");
  }

  /** The gate follows the recent noise floor and peak, so that it suits a microphone of any gain. */
  get isSpeaking() {
    const sortedDb = [...this.#levelsDb].sort((a, b) => a - b);
    const floorDb = sortedDb[Math.floor(sortedDb.length / 10)];
    return this.#levelsDb.at(-1) > Math.max(floorDb + MIN_SNR_DB, sortedDb.at(-1) - SPEECH_RANGE_DB);
  }

  /** A permission prompt or a phone call suspends the context. Call this in each click handler. */
  resumeAudio() {
    if (this.#audioContext.state !== "running") this.#audioContext.resume().catch(() => {}); // it was closed meanwhile
  }

  /** Pass each nonempty chunk to `onChunk`, and resolve after the last. */
  record(videoBitsPerSecond, onChunk) {
    const mimeType = MIME_TYPES.find((type) => MediaRecorder.isTypeSupported(type));
    // An MP4 chunk can end only before a keyframe.
    const keyframes = mimeType === "video/mp4" ? { videoKeyFrameIntervalDuration: 1000 } : {};
    this.#recorder = new MediaRecorder(this.stream, { mimeType, videoBitsPerSecond, audioBitsPerSecond: AUDIO_BITS_PER_SECOND, ...keyframes });
    this.#recorder.ondataavailable = ({ data }) => data.size && onChunk(data);
    this.#recorder.start(TIMESLICE_MS);
    return new Promise((resolve) => (this.#recorder.onstop = resolve));
  }

  get isRecording() {
    return this.#recorder?.state === "recording";
  }

  stop() {
    if (this.isRecording) this.#recorder.stop();
  }

  close() {
    this.stop();
    clearInterval(this.#timer);
    this.stream.getTracks().forEach((track) => track.stop());
    this.#audioContext.close();
  }
}
