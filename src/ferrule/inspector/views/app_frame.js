// The frame of an App's sandbox. It only carries messages: apps/host.py answers them.

// The page's socket refuses a message of a megabyte.
const MOST_BYTES = 900_000;
const MOST_IN_A_SECOND = 200;
// The specification's style variables, and ours that they take their values from.
const STYLES = {
  "--color-background-primary": "--bg",
  "--color-background-secondary": "--panel",
  "--color-background-tertiary": "--hover",
  "--color-text-primary": "--text",
  "--color-text-secondary": "--muted",
  "--color-text-info": "--accent",
  "--color-text-success": "--ok",
  "--color-text-warning": "--warn",
  "--color-text-danger": "--error",
  "--color-border-primary": "--border",
  "--color-border-secondary": "--border",
  "--color-ring-primary": "--accent",
  "--font-sans": "--sans",
  "--font-mono": "--mono",
};

function contextOf(container, maxHeight) {
  const style = getComputedStyle(document.body);
  const values = Object.entries(STYLES).map(([name, ours]) => [name, style.getPropertyValue(ours)]);
  const context = {
    theme: document.body.classList.contains("body--dark") ? "dark" : "light",
    locale: document.documentElement.lang,
    timeZone: Intl.DateTimeFormat().resolvedOptions().timeZone,
    styles: { variables: Object.fromEntries(values) },
  };
  const width = container.clientWidth; // It is 0 while another tab is shown.
  return width ? { ...context, containerDimensions: { width, maxHeight } } : context;
}

// Returns a function that gives a message's JSON, or throws if it is past a limit.
function limiter() {
  let second, count;
  return (message) => {
    const now = Math.floor(performance.now() / 1000);
    count = now === second ? count + 1 : 1;
    second = now;
    if (count > MOST_IN_A_SECOND) throw new Error(`An App may send ${MOST_IN_A_SECOND} messages a second.`);
    const text = JSON.stringify(message) ?? "null";
    // On its way, the text is quoted twice more.
    const size = new Blob([JSON.stringify(JSON.stringify(text))]).size;
    if (size > MOST_BYTES) throw new Error(`An App's message may have ${MOST_BYTES} bytes. Send less.`);
    return text;
  };
}

// Joins a frame to its channel, for as long as that is in the page.
function connect(frame, channel, origin) {
  const checked = limiter();
  const post = (message) => frame.contentWindow?.postMessage(message, origin);
  channel.addEventListener("toapp", ({ detail }) => post(JSON.parse(detail)));
  addEventListener("message", function onMessage(event) {
    if (!channel.isConnected) return removeEventListener("message", onMessage);
    if (event.source !== frame.contentWindow || event.origin !== origin) return;
    const { data } = event;
    try {
      channel.dispatchEvent(new CustomEvent("fromapp", { detail: checked(data) }));
    } catch ({ message }) {
      if (data?.method && "id" in data) post({ jsonrpc: "2.0", id: data.id, error: { code: -32600, message } });
    }
  });
}

export default {
  template: `<div class="f-app-frame" :style="{ height: height + 'px' }"></div>`,
  props: { url: String, channel: String, label: String, height: Number, maxHeight: Number },
  emits: ["context"],
  mounted() {
    const frame = document.createElement("iframe");
    frame.title = this.label;
    frame.sandbox = "allow-scripts allow-same-origin allow-forms";
    frame.referrerPolicy = "no-referrer";
    frame.src = this.url;
    connect(frame, document.getElementById(this.channel), new URL(this.url).origin);

    const report = () => this.$emit("context", contextOf(this.$el, this.maxHeight));
    const resizes = new ResizeObserver(report);
    const changes = new MutationObserver(report);
    resizes.observe(this.$el);
    changes.observe(document.body, { attributeFilter: ["class"] });
    changes.observe(document.documentElement, { attributeFilter: ["lang"] });
    this.observers = [resizes, changes];
    report();
    this.$el.append(frame);
  },
  beforeUnmount() {
    this.observers.forEach((observer) => observer.disconnect());
    // Unlike append, this keeps the App running, so that it can answer the teardown.
    document.getElementById(this.channel)?.moveBefore?.(this.$el.firstChild, null);
  },
};
