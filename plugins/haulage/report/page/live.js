// Keeps the page current inside Airflow's frame, and works its button and links.
const notice = document.querySelector("#notice");
let timer, shown;

function tell(message) {
  notice.textContent = message;
  notice.hidden = !message;
}

async function refresh() {
  try {
    if (!document.hidden) await load();
  } catch (error) {
    tell(`This page is out of date: ${error.message}`);
  }
  schedule();
}

async function load() {
  const response = await fetch(location.href, { cache: "no-store" });
  if (!response.ok) throw new Error(`Airflow answered ${response.status}. Reload the page.`);
  const text = await response.text();
  if (notice.textContent.startsWith("This page")) tell("");
  // Replacing the same content would only lose the reader's selection.
  if (text === shown) return;
  shown = text;
  const page = new DOMParser().parseFromString(text, "text/html");
  document.querySelector("main").replaceWith(page.querySelector("main"));
}

function schedule() {
  clearTimeout(timer);
  timer = setTimeout(refresh, document.querySelector("[data-running]") ? 2000 : 10000);
}

// Airflow's own endpoint, so its permissions and audit log apply.
async function retry(button) {
  button.disabled = true;
  const response = await fetch(button.dataset.retry, {
    method: "POST",
    headers: { "Content-Type": "application/json" },
    body: JSON.stringify({ dry_run: false, only_failed: true }),
  }).catch(() => null);
  button.disabled = false;
  if (response?.ok) tell("");
  else if (response?.status === 403) tell("Nothing was re-run: you may not clear runs of this DAG.");
  else tell(`Nothing was re-run: Airflow answered ${response?.status ?? "nothing"}.`);
  await refresh();
}

// The frame may not navigate Airflow's page, but Airflow's router follows its history.
function follow(link) {
  parent.history.pushState(null, "", link.href);
  parent.dispatchEvent(new PopStateEvent("popstate"));
}

document.addEventListener("click", (event) => {
  if (event.target.matches("[data-retry]")) retry(event.target);
  if (event.target.matches("[data-airflow]") && parent !== window && !event.ctrlKey && !event.metaKey) {
    event.preventDefault();
    follow(event.target);
  }
});

// Airflow's theme is the reader's choice there, which may not be the system's.
if (parent !== window) {
  const airflow = parent.document.documentElement;
  const match = () => {
    document.documentElement.style.colorScheme = airflow.classList.contains("dark") ? "dark" : "light";
  };
  new MutationObserver(match).observe(airflow, { attributeFilter: ["class"] });
  match();
}

schedule();
