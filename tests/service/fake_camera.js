// Replaces getUserMedia with generated tracks, which feed the browser's real MediaRecorder.
//
// MediaRecorder timestamps audio by sample count but, by default, video by arrival time, so any
// stall of a real-time source (such as captureStream()) desynchronizes them. Here each frame and
// audio chunk carries its own timestamp, so a stall delays the recording without changing it.
(() => {
  const AUDIO_CHUNKS_PER_FRAME = 4;
  const decodeBase64 = (text) => Uint8Array.from(atob(text), (c) => c.charCodeAt(0));
  let clip, videoWriter, audioWriter;

  window.fakeCamera = {
    isDenied: false,
    async loadClip({ jpegs, audio, ...timing }) {
      const images = await Promise.all(jpegs.map((jpeg) => createImageBitmap(new Blob([decodeBase64(jpeg)]))));
      clip = { images, samples: new Float32Array(decodeBase64(audio).buffer), ...timing };
      this.playback = null;
    },
  };

  async function playClip({ images, samples, fps, sampleRate, timeOriginUs }, recorder, onEnd) {
    // Chromium reads audio timestamps relative to the page's time origin, and video timestamps on
    // the system's monotonic clock. It replaces any other video timestamp with the arrival time.
    const startTimeUs = Math.round(performance.now() * 1000);
    const chunkLength = sampleRate / fps / AUDIO_CHUNKS_PER_FRAME;
    for (let frameIndex = 0; recorder.state === "recording"; frameIndex++) {
      // After the clip, the last frame and the last silence repeat.
      const clipIndex = Math.min(frameIndex, images.length - 1);
      const image = images[clipIndex];
      if (frameIndex === images.length) onEnd();
      const frameTimeUs = timeOriginUs + startTimeUs + (frameIndex * 1e6) / fps;
      await videoWriter.write(new VideoFrame(image, { timestamp: frameTimeUs }));
      for (let chunkIndex = 0; chunkIndex < AUDIO_CHUNKS_PER_FRAME; chunkIndex++) {
        const offset = (frameIndex * AUDIO_CHUNKS_PER_FRAME + chunkIndex) * chunkLength;
        const data = samples.subarray((clipIndex * AUDIO_CHUNKS_PER_FRAME + chunkIndex) * chunkLength).subarray(0, chunkLength);
        const timestamp = startTimeUs + (offset * 1e6) / sampleRate;
        await audioWriter.write(
          new AudioData({ format: "f32", sampleRate, numberOfChannels: 1, numberOfFrames: chunkLength, timestamp, data }),
        );
      }
      // Never catch up after a stall: the encoder would drop the burst of frames.
      await new Promise((resolve) => setTimeout(resolve, 1000 / fps - 2));
    }
  }

  (navigator.mediaDevices ?? {}).getUserMedia = async () => {
    if (fakeCamera.isDenied) throw new DOMException("", "NotAllowedError");
    const tracks = ["video", "audio"].map((kind) => new MediaStreamTrackGenerator({ kind }));
    [videoWriter, audioWriter] = tracks.map((track) => track.writable.getWriter());
    return new MediaStream(tracks);
  };

  const startRecorder = MediaRecorder.prototype.start;
  MediaRecorder.prototype.start = function (timesliceMs) {
    startRecorder.call(this, timesliceMs);
    fakeCamera.recorder = this;
    fakeCamera.playback = new Promise((resolve) => playClip(clip, this, () => resolve(this.mimeType)));
  };
})();
