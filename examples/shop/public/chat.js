// The browser talks to Headstall itself, with a token that the shop's server has made for it.

const form = /** @type {HTMLFormElement} */ (document.getElementById("chat"));

/** @returns {Promise<{ url: string, token: string, user: string } | undefined>} */
async function getToken() {
  const response = await fetch("/assistant/token", { method: "POST" });
  return response.ok ? response.json() : undefined;
}

/** A model's text is shown as text, and never as markup. @param {string} text */
function show(text) {
  const line = Object.assign(document.createElement("li"), { textContent: text });
  form.querySelector("ul")?.append(line);
}

let access = await getToken();

/** Each customer has sessions of their own, so all can use the same id. @param {string} text */
const send = (text) =>
  fetch(`${access?.url}/v1/sessions/help/messages`, {
    method: "POST",
    headers: { authorization: `Bearer ${access?.token}` },
    body: JSON.stringify({ text }),
  });

form.addEventListener("submit", async (event) => {
  event.preventDefault();
  const text = String(new FormData(form).get("text"));
  show(`You: ${text}`);
  try {
    let response = await send(text);
    if (response.status === 401) {
      access = await getToken();
      response = await send(text);
    }
    const result = await response.json();
    show(`Assistant: ${result.text ?? result.error?.message ?? result.status}`);
  } catch {
    show("The assistant cannot be reached.");
  }
});

form.querySelector("h2")?.append(`Hello, ${access?.user}`);
form.hidden = !access;
