const element = (id) => document.getElementById(id);
const [stage, photo, video, boxes] = ["stage", "photo", "video", "boxes"].map(element);

// For each decision, its title, and what to do unless the server names a problem.
const WORDS = {
  "live": ["Live", "This looks like a person in front of the camera."],
  "attack": ["Attack", "This looks like a photo, a screen or a mask."],
  "uncertain": ["Uncertain", "It is too close to tell. Face the camera in even light, and try again."],
  "poor quality": ["Poor quality", "Try again with a clearer picture."],
  "no face": ["No face", "Look into the camera, with your whole face in view."],
  "unreadable": ["Unreadable", "Choose a photo or a clip."],
};
// Compression wipes out the marks of an attack.
const JPEG_QUALITY = 0.95;
const PAUSE_MS = 100;

let limits = {};
// Stops the check that is running, so that its answer is never shown beside a newer picture.
let current = new AbortController();
let lastResult = null;

function say(title, advice, decision) {
  element("decision").textContent = title;
  element("advice").textContent = advice;
  element("score").hidden = true;
  if (decision) element("result").dataset.decision = decision;
  else delete element("result").dataset.decision;
  lastResult = null;
  drawBoxes();
}

function show(result) {
  const [title, advice] = WORDS[result.decision];
  say(title, result.problem ?? advice, result.decision);
  if (result.p_attack !== null) {
    element("score").hidden = false;
    element("marker").style.left = `${100 * result.p_attack}%`;
    element("threshold").style.left = `${100 * result.threshold}%`;
    element("figures").textContent = `score ${result.p_attack.toFixed(2)}, threshold ${result.threshold.toFixed(2)}`;
  }
  lastResult = result;
  drawBoxes();
}

function drawBoxes() {
  const [width, height] = photo.hidden ? [video.videoWidth, video.videoHeight] : [photo.naturalWidth, photo.naturalHeight];
  boxes.setAttribute("viewBox", `0 0 ${width} ${height}`);
  const faces = width && !(photo.hidden && video.hidden) ? (lastResult?.faces ?? []) : [];
  boxes.replaceChildren(...faces.map((face) => {
    const box = document.createElementNS(boxes.namespaceURI, "rect");
    ["x", "y", "width", "height"].forEach((name, place) => box.setAttribute(name, face.box[place]));
    box.dataset.decision = face.decision;
    box.classList.toggle("bystander", !face.counts);
    return box;
  }));
}

function display(shown, hint = "Drop a photo or a clip here.") {
  for (const each of [photo, video, element("hint")]) each.hidden = each !== (shown ?? element("hint"));
  element("hint").textContent = hint;
  drawBoxes();
}

function startAfresh(name = "") {
  current.abort();
  current = new AbortController();
  video.srcObject?.getTracks().forEach((track) => track.stop());
  video.srcObject = null;
  for (const each of [photo, video]) {
    URL.revokeObjectURL(each.src);
    each.removeAttribute("src");
  }
  stage.classList.remove("mirrored");
  element("camera").textContent = "Turn on the camera";
  element("name").textContent = name;
  display(null);
  return current.signal;
}

async function check(content, signal) {
  const token = element("token").value.trim();
  const headers = { "Content-Type": "application/octet-stream", ...(token && { Authorization: `Bearer ${token}` }) };
  try {
    const response = await fetch("predict", { method: "POST", body: content, headers, signal });
    const answer = await response.json();
    if (signal.aborted) return null;
    if (response.ok) show(answer);
    else say("Not checked", answer.detail, "refused");
    return response.ok ? answer : null;
  } catch {
    if (!signal.aborted) say("Not checked", "The server cannot be reached, or turned the file away.", "refused");
    return null;
  }
}

async function checkFile(file) {
  if (!file) return;
  const signal = startAfresh(file.name);
  if (file.size > limits.megabytes * 1e6) return say("Not checked", `The limit is ${limits.megabytes} MB.`, "refused");
  const shown = file.type.startsWith("video/") ? video : photo;
  shown.src = URL.createObjectURL(file);
  display(shown);
  say("Checking…", "This takes a moment.");
  const result = await check(file, signal);
  // The box belongs to the frame that decided the clip.
  if (result?.seconds) video.currentTime = result.seconds + 0.001;
}

async function runCamera() {
  const signal = startAfresh();
  if (!navigator.mediaDevices) return say("No camera", "A browser allows the camera only over HTTPS or on localhost.", "refused");
  say("Starting the camera…", "Allow it when the browser asks.");
  try {
    const stream = await navigator.mediaDevices.getUserMedia({ video: { facingMode: "user" } });
    if (signal.aborted) return stream.getTracks().forEach((track) => track.stop());
    video.srcObject = stream;
    await video.play();
  } catch {
    if (!signal.aborted) say("No camera", "Allow this page to use the camera, and close other programs that do.", "refused");
    return;
  }
  display(video);
  stage.classList.add("mirrored");
  element("camera").textContent = "Turn off the camera";
  const canvas = document.createElement("canvas");
  while (!signal.aborted && video.srcObject.active) {
    [canvas.width, canvas.height] = [video.videoWidth, video.videoHeight];
    canvas.getContext("2d").drawImage(video, 0, 0);
    const result = await check(await new Promise((done) => canvas.toBlob(done, "image/jpeg", JPEG_QUALITY)), signal);
    await new Promise((done) => setTimeout(done, result ? PAUSE_MS : 10 * PAUSE_MS));
  }
  if (!signal.aborted) stopCamera();
}

function stopCamera() {
  startAfresh();
  say("The camera is off", "Choose a file, or turn it on again.");
}

element("camera").onclick = () => (video.srcObject ? stopCamera() : runCamera());
element("choose").onclick = () => element("file").click();
element("file").onchange = ({ target }) => {
  checkFile(target.files[0]);
  target.value = "";
};
photo.onload = video.onloadeddata = drawBoxes;
photo.onerror = video.onerror = () => display(null, "This browser cannot show the file.");
document.ondragover = document.ondragleave = document.ondrop = (event) => {
  event.preventDefault();
  document.body.classList.toggle("dragging", event.type === "dragover");
  if (event.type === "drop") checkFile(event.dataTransfer.files[0]);
};

const health = await (await fetch("health")).json();
limits = health.limits;
element("token-field").hidden = !health.needs_token;
element("limits").textContent = `Up to ${limits.megabytes} MB, and ${limits.seconds} s for a clip.`;
