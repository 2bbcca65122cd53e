// path`tables/${name}` encodes each value as one segment.
export const path = (parts, ...values) => String.raw(parts, ...values.map(encodeURIComponent));

// A number that a double would change, such as a long key, stays as it was written.
const exact = (_, value, context) =>
  typeof value === "number" && JSON.rawJSON && String(value) !== context.source ? JSON.rawJSON(context.source) : value;

export const keyText = (key) => (typeof key === "string" ? key : JSON.stringify(key));

// A map's key that is not UTF-8 comes as {base64}, and goes back as its bytes.
const encode = (value) => value.base64 == null
  ? new URLSearchParams({ "": value }).toString().slice(1)
  : Array.from(atob(value.base64), (byte) => "%" + byte.charCodeAt(0).toString(16).padStart(2, "0")).join("");

let signingIn;

function signIn(cause) {
  const dialog = document.getElementById("sign-in");
  const input = document.getElementById("token");
  return (signingIn ??= new Promise((resolve) => {
    document.getElementById("sign-in-cause").textContent = cause;
    dialog.onclose = () => {
      sessionStorage.token = input.checkValidity() ? input.value.trim() : ""; // Escape skips the check
      input.value = "";
      signingIn = undefined;
      resolve();
    };
    dialog.showModal();
  }));
}

export function signOut() {
  sessionStorage.clear();
  location.reload();
}

// Paths are relative, so the console also works under a proxy's prefix.
async function request(to, { query = {}, ...options } = {}) {
  const given = Object.entries(query).filter(([, value]) => value != null).map(([name, value]) => `${name}=${encode(value)}`);
  for (;;) {
    const token = sessionStorage.token;
    const headers = { ...options.headers, ...(token && { Authorization: "Bearer " + token }) };
    const response = await fetch(`v1/${to}?${given.join("&")}`, { ...options, headers }).catch((error) => {
      throw error.name === "TypeError" ? new Error("The server does not answer.") : error;
    });
    if (response.ok) return response;
    const { error } = await response.json().catch(() => ({ error: response.statusText }));
    if (response.status !== 401) throw Object.assign(new Error(error), { status: response.status });
    if (token === sessionStorage.token) await signIn(error);
  }
}

export const get = async (to, options) => (await request(to, options)).json();
export const getData = async (to, options) => JSON.parse(await (await request(to, options)).text(), exact);
export const post = (to, options) => getData(to, { ...options, method: "POST" });

// Yields a stream's items, as many at a time as have arrived.
export async function* stream(to, options) {
  const reader = (await request(to, options)).body.pipeThrough(new TextDecoderStream()).getReader();
  let rest = "";
  for (let chunk; !(chunk = await reader.read()).done; ) {
    const lines = (rest + chunk.value).split("\n");
    rest = lines.pop();
    const items = lines.map((line) => JSON.parse(line, exact));
    if (items.at(-1)?.error) throw new Error(items.at(-1).error);
    yield items;
  }
}

export const collect = async (to, options) => (await Array.fromAsync(stream(to, options))).flat();

export const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

// Runs step every second that the page is in sight, until the signal ends it.
export async function poll(signal, step) {
  for (let first = true; !signal.aborted; first = false) {
    await Promise.all([(first || !document.hidden) && step(), sleep(1000)]);
  }
}
