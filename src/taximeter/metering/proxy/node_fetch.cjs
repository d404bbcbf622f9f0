// Node loads this before a program that taximeter meters. Node's fetch ignores HTTPS_PROXY, so a request that goes
// straight to a provider is sent to the proxy here. Every other request is left as it is.
const { TAXIMETER_FETCH_URL: proxy, TAXIMETER_FETCH_HOSTS: hosts } = process.env;
const original = globalThis.fetch;

if (proxy && hosts && original) {
  const provider = new RegExp(`^https://(?:${hosts})(?::\\d+)?/`);
  globalThis.fetch = function fetch(input, options) {
    const url = typeof input?.url === "string" ? input.url : String(input);
    // A dispatcher is the program's own way to connect, which may not be able to reach the proxy.
    if (options?.dispatcher || !provider.test(url.match(/^https:\/\/[\w.:-]+\//)?.[0] ?? "")) {
      return original(input, options);
    }
    const target = proxy + url.slice("https://".length);
    return original(input instanceof Request ? new Request(target, input) : target, options);
  };
}
