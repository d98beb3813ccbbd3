// /docs behind an API key. A browser sends none with a script's address, so this asks for the key,
// and fetches Swagger UI with it.

import { errorNote, keyHeader, request, send } from "./api.js";
import { embedded, html } from "./dom.js";

const { script, style, options } = embedded("data");
const own = document.querySelector("style");
const inline = async (tag, path) =>
  html(tag, { nonce: own.nonce }, await (await send(path)).text());

try {
  const spec = await request("/openapi.json");
  const [styles, code] = await Promise.all([inline("style", style), inline("script", script)]);
  own.replaceWith(styles, code);
  SwaggerUIBundle({
    spec,
    domNode: document.body.appendChild(html("div")),
    deepLinking: true,
    ...options,
    requestInterceptor: (call) => ({ ...call, headers: { ...keyHeader(), ...call.headers } }),
    showMutatedRequest: false, // which would put the key on the screen
  });
} catch (error) {
  document.body.append(errorNote(error));
}
