// A page that is served links to the viewer. One that is opened as a file gives the command that starts it.
if (document.getElementById("command")) {
  const [command, folder, copy] = ["command", "folder", "copy"].map((id) => document.getElementById(id));
  if (location.protocol.startsWith("http")) {
    for (const link of document.querySelectorAll("[data-viewer]")) {
      Object.assign(link, { href: link.dataset.viewer, hidden: false });
    }
  } else if (location.protocol === "file:" && (folder.dataset.root === "./" || /\/slides\/[^/]+\/report\.html$/.test(location.pathname))) {
    // The page holds no full path, since it gets sent on.
    const path = decodeURIComponent(new URL(folder.dataset.root, location).pathname);
    folder.textContent = /^[\w/.-]+$/.test(path) ? path : `'${path.replaceAll("'", "'\\''")}'`;
  }
  copy.hidden = !navigator.clipboard;
  copy.onclick = () => navigator.clipboard.writeText(command.textContent).then(() => (copy.textContent = "Copied"));
}
