// The HTTP client. It authenticates with an API key or a link token.

export class ApiError extends Error {
  constructor({ code, message }) {
    super(message);
    this.code = code;
  }
}

const MAX_BUSY_RETRIES = 6;
const MAX_OFFLINE_RETRIES = 4;
const RETRY_DELAY_MS = 250;
const IDEMPOTENT_TIMEOUT_MS = 4000;

export const sleep = (durationMs) => new Promise((resolve) => setTimeout(resolve, durationMs));
export const createOfflineError = () => new ApiError({ code: "offline", message: "The service could not be reached. Check your connection." });

/** Return `sendRequest`. With `isIdempotent`, a request that fails or stalls is sent again. */
export function createClient(origin, token) {
  return async function sendRequest(method, path, body, { isIdempotent = false, timeoutMs = isIdempotent && IDEMPOTENT_TIMEOUT_MS } = {}) {
    const headers = { Authorization: `Bearer ${token}` };
    if (body) headers["Content-Type"] = body instanceof Blob ? "application/octet-stream" : "application/json";
    const request = { method, headers, body: body instanceof Blob ? body : JSON.stringify(body) };
    for (let retryCount = 0; ; retryCount++) {
      const controller = new AbortController();
      if (timeoutMs) setTimeout(() => controller.abort(), timeoutMs);
      const response = await fetch(origin + path, { ...request, signal: controller.signal }).catch(() => null);
      if (response?.status === 204) return null;
      const payload = await response?.json().catch(() => null);
      if (payload && response.ok) return payload;
      if (payload?.code === "busy" && retryCount < MAX_BUSY_RETRIES) await sleep(1000 * response.headers.get("Retry-After"));
      else if (!payload && isIdempotent && retryCount < MAX_OFFLINE_RETRIES) await sleep(RETRY_DELAY_MS * 2 ** retryCount);
      else throw payload ? new ApiError(payload) : createOfflineError();
    }
  };
}
