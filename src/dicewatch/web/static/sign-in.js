// Signs in without leaving the address, so that the page that was asked for comes next.

const refused = document.getElementById("refused");

addEventListener("submit", async (event) => {
  event.preventDefault();
  refused.textContent = "";
  try {
    const body = new URLSearchParams(new FormData(event.target));
    const response = await fetch("sign-in", { method: "POST", body, redirect: "manual" });
    if (response.type === "opaqueredirect") location.reload();
    else refused.textContent = `Not signed in: ${(await response.json()).error}.`;
  } catch {
    refused.textContent = "The daemon does not answer.";
  }
});

const { ways } = await (await fetch("sign-in")).json();
for (const way of ways) document.getElementById(`by-${way}`).hidden = false;
document.querySelector("form:not([hidden]) input")?.focus();
