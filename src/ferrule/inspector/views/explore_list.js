// A list box that draws only the rows in view. A row with no id is a heading.
const HEIGHT = 26;
const SPARE = 12;

export default {
  template: `
    <div class="f-list" role="listbox" tabindex="0" :aria-label="label"
         :aria-activedescendant="position < 0 ? null : 'entry-' + position"
         @scroll.passive="measure" @keydown="onKey">
      <div :style="{ height: rows.length * ${HEIGHT} + 'px', paddingTop: first * ${HEIGHT} + 'px' }">
        <template v-for="(row, offset) in rows.slice(first, first + count)" :key="first + offset">
          <div v-if="!row.id" class="f-list-heading" role="presentation">
            <span class="f-grow">{{ headings[row.kind] }}</span>
            <span v-if="row.kind === 'tool'">{{ headings.tokens }}</span>
          </div>
          <div v-else class="f-list-row" role="option" :id="'entry-' + (first + offset)" :title="row.name"
               :aria-selected="row.id === current" :data-kind="row.kind" :data-name="row.name"
               @click="choose(row.id, 0)">
            <span class="f-clip f-mono f-grow">{{ row.name }}</span>
            <i v-for="mark in row.marks" class="material-icons" :class="'f-' + marks[mark].tone"
               role="img" :title="marks[mark].label" :aria-label="marks[mark].label">{{ marks[mark].icon }}</i>
            <span class="f-list-note">{{ row.note }}</span>
          </div>
        </template>
      </div>
    </div>`,
  props: { label: String, headings: Object, marks: Object, searchId: String, content: String },
  data: () => ({ current: null, first: 0, count: 0 }),
  computed: {
    // As one text, because Vue would otherwise watch each field of thousands of rows.
    rows() {
      return JSON.parse(this.content);
    },
    position() {
      return this.current === null ? -1 : this.rows.findIndex((row) => row.id === this.current);
    },
  },
  mounted() {
    this.observer = new ResizeObserver(this.measure);
    this.observer.observe(this.$el);
    document.addEventListener("keydown", this.onSearchKey);
  },
  updated() {
    this.measure();
  },
  unmounted() {
    this.observer.disconnect();
    document.removeEventListener("keydown", this.onSearchKey);
  },
  methods: {
    measure() {
      this.first = Math.max(0, Math.floor(this.$el.scrollTop / HEIGHT) - SPARE);
      this.count = Math.ceil(this.$el.clientHeight / HEIGHT) + 2 * SPARE;
    },
    mark(id) {
      this.current = id;
    },
    toTop() {
      this.$el.scrollTop = 0;
    },
    // While an arrow key is held, only the row where it stops is opened.
    choose(id, delay) {
      this.current = id;
      clearTimeout(this.timer);
      if (delay) this.timer = setTimeout(() => this.$emit("choose", id), delay);
      else this.$emit("choose", id);
    },
    move(step) {
      const last = this.rows.length - 1;
      let next = Math.min(Math.max(this.position + step, 1), last);
      if (next > 0 && !this.rows[next].id) next += Math.sign(step);
      if (!this.rows[next]?.id) return;
      const { scrollTop, clientHeight } = this.$el;
      const lowest = (next + 1) * HEIGHT - clientHeight;
      this.$el.scrollTop = Math.min(Math.max(scrollTop, lowest), (next - 1) * HEIGHT);
      this.choose(this.rows[next].id, 100);
    },
    onKey(event) {
      const page = Math.floor(this.$el.clientHeight / HEIGHT) - 1;
      const all = this.rows.length;
      const steps = { ArrowDown: 1, ArrowUp: -1, PageDown: page, PageUp: -page, End: all, Home: -all };
      if (event.key === "Enter") this.focusDetail();
      else if (steps[event.key]) this.move(steps[event.key]);
      else return;
      event.preventDefault();
    },
    onSearchKey(event) {
      // An input method uses these keys to choose a word.
      if (event.target.id !== this.searchId || event.isComposing) return;
      if (event.key !== "ArrowDown" && event.key !== "Enter") return;
      event.preventDefault();
      this.$el.focus();
      this.current = null;
      this.move(1);
    },
    focusDetail() {
      const detail = document.querySelector(".f-detail");
      const fields = [...detail.querySelectorAll("input, textarea, select"), ...detail.querySelectorAll(".f-primary")];
      fields.find((field) => field.checkVisibility())?.focus();
    },
  },
};
