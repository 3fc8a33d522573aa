import { chart } from "./chart.js";
import { age, byId, clock, element, update } from "./dom.js";

const REFRESH_MS = 3000, QUIET_MS = 20 * 60000, FIRST_ALERTS = 6;
let ward = null, shownStay = null, pending = null, allAlerts = false, loading = false, again = false;

// A fragment is never sent to a server. It is taken out of the address so that it is not copied or bookmarked.
if (location.hash.startsWith("#token=")) {
  sessionStorage.token = location.hash.slice(7);
  history.replaceState(null, "", location.pathname);
}

function ask(path, options = {}) {
  const headers = { Authorization: `Bearer ${sessionStorage.token}`, "Content-Type": "application/json" };
  return fetch(`api/${path}`, { signal: AbortSignal.timeout(8000), headers, ...options });
}

const nameOf = (patient) => [patient.location, patient.patient_id || patient.stay_id].filter(Boolean).join(" · ");
const opener = (patient) =>
  element("button", { class: "link", "data-stay": patient.stay_id, onclick: () => openDetail(patient.stay_id) }, nameOf(patient));
const percent = (share) => (share < 0.005 ? "under 1%" : `${Math.round(100 * share)}%`);
const unanswered = (patient) => Boolean(patient.alert && !patient.alert.answer);

function stateOf(patient) {
  if (patient.guidance) return [`Region ${patient.guidance.region}`, "warn"];
  if (!patient.why) return ["In no region", ""];
  return [patient.why[0].toUpperCase() + patient.why.slice(1), /MAP|late|answer/.test(patient.why) ? "bad" : ""];
}

function advice(guidance) {
  if (!guidance.advice) return element("p", { class: "soft" }, `No advice: ${guidance.why_no_advice.replace("withheld: ", "")}`);
  const review = guidance.review === "approved" ? "approved by a clinician" : "not reviewed by a clinician";
  const points = (it) => `${it < 0 ? "−" : "+"}${Math.abs(100 * it).toFixed(1)}`, gain = guidance.advantage;
  const effect = gain ? `Survival ${points(gain.value)} points (${points(gain.low)} to ${points(gain.high)})` : "Its effect is not estimated";
  return element("p", {}, "Advice: ", element("b", {}, guidance.advice), ". ", element("span", { class: "soft" }, `${effect}; ${review}.`));
}

function answers(patient) {
  const button = (kind, words, style = "") => element("button", { class: style, onclick: () => answer(patient, kind, words) }, words);
  if (patient.alert.answer) return element("p", { class: "soft" }, `This alert was ${patient.alert.answer}.`);
  return element("div", { class: "actions", "data-for": patient.alert.id },
    button("acknowledged", "Acknowledge", "main"), button("snoozed", "Snooze 1 h"), button("overridden", "Override"));
}

function alertCard(patient) {
  const { alert, guidance } = patient;
  return element("article", { class: alert.answer ? "alert answered" : "alert", "data-alert": alert.id },
    element("div", { class: "bar" }, opener(patient), element("span", { class: "soft" }, `${age(alert.time, ward.now)} ago`)),
    guidance ? [
      element("p", {}, element("b", {}, `MAP ${Math.round(patient.map)}. `), guidance.rule),
      element("p", { class: "soft" }, `${guidance.simulated_patients ? "Simulated colleagues" : "Colleagues"} gave: ${guidance.choices.map((it) => `${it.action} ${percent(it.share)}`).join(", ")}`),
      advice(guidance),
    ] : element("p", {}, stateOf(patient)[0]),
    answers(patient));
}

function row(patient) {
  const [state, style] = stateOf(patient);
  return element("tr", {},
    element("td", {}, opener(patient)),
    element("td", { class: patient.map < 65 && patient.map !== null ? "n low" : "n" }, patient.map === null ? "–" : Math.round(patient.map)),
    element("td", {}, patient.map_time ? age(patient.map_time, ward.now) : "–"),
    element("td", {}, element("span", { class: `pill ${style}` }, state)));
}

function trouble() {
  const { health, patients } = ward;
  if (!health.workers) return "No alert worker is running. No alerts will come.";
  if (health.backlog_seconds > 30) return `Alerts are running ${Math.round(health.backlog_seconds)} s late.`;
  if (patients.length && new Date(ward.now) - new Date(health.last_event) > QUIET_MS) {
    return `The feed has been silent for ${age(health.last_event, ward.now)}. What is shown may be out of date.`;
  }
  return "";
}

function say(problem, fine) {
  byId("trouble").hidden = !problem;
  byId("trouble").textContent = problem;
  byId("health").textContent = problem ? "Not current" : fine;
  byId("health").className = `pill ${problem ? "bad" : "good"}`;
  byId("ward").classList.toggle("old", Boolean(problem));
}

function render() {
  const { health } = ward, wanted = byId("filter").value.toLowerCase();
  const rank = (it) => (it.guidance ? 1 + it.guidance.death_rate : stateOf(it)[1] === "bad" ? 0.5 : 0);
  const byName = new Intl.Collator(undefined, { numeric: true }).compare;
  const patients = ward.patients.filter((it) => `${nameOf(it)} ${stateOf(it)[0]}`.toLowerCase().includes(wanted));
  patients.sort((a, b) => rank(b) - rank(a) || byName(nameOf(a), nameOf(b)));
  const alerts = patients.filter((it) => it.alert).sort((a, b) => unanswered(b) - unanswered(a));
  const waiting = ward.patients.filter(unanswered).length, none = ward.silent ? "Silent mode: alerts are recorded, and not shown." : "There are no open alerts.";

  say(trouble(), health.last_event ? `Last event ${age(health.last_event, ward.now)} ago` : "No patients yet");
  byId("feed").hidden = !ward.simulated;
  byId("feed").textContent = "Simulated patients";
  byId("model").textContent = ward.models.length ? `Model ${ward.models.join(", ")}` : "No model yet";
  document.title = `${waiting ? `(${waiting}) ` : ""}Forkpoint ward`;
  byId("alerts-title").textContent = `Alerts: ${waiting} unanswered`;
  byId("patients-title").textContent = `Patients: ${wanted ? `${patients.length} of ` : ""}${ward.patients.length}`;
  const cards = alerts.slice(0, allAlerts ? Infinity : FIRST_ALERTS).map(alertCard);
  update(byId("alert-list"), cards.length ? cards : [element("p", { class: "soft" }, wanted ? "No open alert matches the filter." : none)]);
  byId("more-alerts").hidden = alerts.length <= FIRST_ALERTS;
  byId("more-alerts").textContent = allAlerts ? "Show fewer" : `Show all ${alerts.length}`;
  update(byId("rows"), patients.map(row));
  const sources = Object.entries(health.sources).map(([name, time]) => `${name} ${age(time, ward.now)} ago`);
  byId("sources").textContent = [...sources, `${health.not_admitted} with MAPs and no admission`, `${health.backlog} waiting`, `${health.dead_letters} dead letters`].join(" · ");
}

async function refresh() {
  again = loading;
  if (loading) return;
  loading = true;
  try {
    const reply = sessionStorage.token ? await ask("ward") : { status: 401 };
    byId("sign-in").hidden = reply.status !== 401;
    byId("ward").hidden = reply.status === 401;
    if (reply.status === 401) return say("", sessionStorage.token ? "That token was refused" : "Signed out");
    if (!reply.ok) throw new Error();
    ward = await reply.json();
    render();
    if (shownStay) await showDetail();
  } catch {
    byId("detail").close();
    say(`The gateway does not answer${ward ? `. This is the ward as of ${clock(ward.now)}` : ""}.`);
  } finally {
    loading = false;
    if (again) setTimeout(refresh, 300);
  }
}

function openDetail(stayId) {
  shownStay = stayId;
  byId("detail-title").textContent = "";
  byId("detail-body").replaceChildren();
  byId("detail").showModal();
  showDetail();
}

async function showDetail() {
  const stayId = shownStay, reply = await ask(`stays/${encodeURIComponent(stayId)}`);
  const course = await reply.json(), body = byId("detail-body");
  if (stayId !== shownStay) return;
  if (!reply.ok) return update(body, [element("p", {}, course.error)]);
  const { patient } = course, { guidance } = patient, [state, style] = stateOf(patient);
  const share = (it) => element("div", { class: "share" }, it.action, element("progress", { value: it.share }), element("span", { class: "n" }, percent(it.share)));
  const entry = (it) => element("p", { class: "soft" }, `${clock(it.time)} ${it.kind === "entered" ? `Entered region ${it.region}` : it.text}`);
  byId("detail-title").textContent = nameOf(patient);
  update(body, [
    element("p", {}, element("span", { class: `pill ${style}` }, state), guidance && ` ${guidance.rule}`),
    element("p", { class: "soft" }, `Now: ${course.readings.join(", ")}`),
    chart(course, ward.now, body.clientWidth),
    ...(guidance ? [element("h3", {}, `What colleagues gave next, in ${guidance.patients.toLocaleString()} such ${guidance.simulated_patients ? "simulated " : ""}patients`), ...guidance.choices.map(share), advice(guidance)] : []),
    ...(patient.alert ? [answers(patient)] : []),
    ...(course.alerts.length ? [element("h3", {}, "Recent alerts"), ...course.alerts.slice(-8).reverse().map(entry)] : []),
  ]);
}

function answer(patient, kind, words) {
  pending = { id: patient.alert.id, kind };
  byId("answer-title").textContent = `${words}: ${nameOf(patient)}`;
  byId("by").value = sessionStorage.by ?? "";
  byId("reason").value = byId("answer-error").textContent = "";
  byId("reason").required = kind === "overridden";
  byId("reason-label").hidden = kind !== "overridden";
  byId("answer").showModal();
}

byId("answer-form").onsubmit = async (event) => {
  event.preventDefault();
  sessionStorage.by = byId("by").value;
  const body = JSON.stringify({ kind: pending.kind, by: sessionStorage.by, reason: byId("reason").value, minutes: pending.kind === "snoozed" ? 60 : 0 });
  const reply = await ask(`alerts/${pending.id}/answers`, { method: "POST", body }).catch(() => null);
  if (reply?.ok) byId("answer").close();
  else byId("answer-error").textContent = `Not recorded: ${reply ? (await reply.json()).error : "the gateway does not answer"}`;
};
byId("sign-in").onsubmit = (event) => {
  event.preventDefault();
  sessionStorage.token = byId("token").value.replace(/[^\w-]/g, "");
  refresh();
};
byId("cancel-answer").onclick = () => byId("answer").close();
byId("close-detail").onclick = () => byId("detail").close();
byId("detail").onclose = () => { shownStay = null; };
byId("filter").oninput = render;
byId("more-alerts").onclick = () => { allAlerts = !allAlerts; render(); };

// The stream only says when to look again. The gateway's view of the ward can be half a second old, so look twice.
async function listen() {
  try {
    const reader = (await ask("alerts/stream", { signal: null })).body.getReader();
    for (let part = await reader.read(); !part.done; part = await reader.read()) {
      if (new TextDecoder().decode(part.value).includes("data:")) [0, 600].forEach((delay) => setTimeout(refresh, delay));
    }
  } catch {
    // The next refresh shows whether the gateway is down.
  }
  setTimeout(listen, 2000);
}

refresh();
listen();
setInterval(refresh, REFRESH_MS);
