// The hosted capture page.
import "./capture.js";

const capture = document.createElement("talkproof-capture");
capture.setAttribute("auto-return", "");
capture.setAttribute("link", location.href);
document.querySelector("main").append(capture);
addEventListener("hashchange", () => location.reload());
