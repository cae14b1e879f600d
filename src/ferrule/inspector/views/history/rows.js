// A list box of runs or saved calls. A row has an id, a title, a note, a summary and a mark.
export default {
  template: `
    <div class="history-rows" role="listbox" tabindex="0" :aria-label="label"
         :aria-activedescendant="position < 0 ? null : prefix + position" @keydown="onKey">
      <div v-for="(row, index) in rows" :key="row.id" :id="prefix + index" class="history-row" role="option"
           :aria-selected="row.id === current" :data-mark="row.mark" @click="choose(row.id, 0)">
        <i class="material-icons" :class="'f-' + marks[row.mark].tone" role="img"
           :title="marks[row.mark].label" :aria-label="marks[row.mark].label">{{ marks[row.mark].icon }}</i>
        <span class="f-clip">{{ row.title }}</span>
        <span class="history-row-note">{{ row.note }}</span>
        <span class="f-clip history-row-summary">{{ row.summary }}</span>
      </div>
    </div>`,
  props: { label: String, prefix: String, marks: Object, rows: Array },
  data: () => ({ current: null }),
  computed: {
    position() {
      return this.rows.findIndex((row) => row.id === this.current);
    },
  },
  methods: {
    mark(id) {
      this.current = id;
    },
    focus() {
      this.$el.focus();
    },
    // While an arrow key is held, only the row where it stops is opened.
    choose(id, delay) {
      this.current = id;
      clearTimeout(this.timer);
      this.timer = setTimeout(() => this.$emit("choose", id), delay);
    },
    onKey(event) {
      const all = this.rows.length;
      const step = { ArrowDown: 1, ArrowUp: -1, PageDown: 8, PageUp: -8, End: all, Home: -all }[event.key];
      if (event.key === "Enter") {
        document.querySelector(".history-detail button")?.focus();
      } else if (step && all) {
        const next = Math.min(Math.max(this.position + step, 0), all - 1);
        this.$el.children[next].scrollIntoView({ block: "nearest" });
        this.choose(this.rows[next].id, 100);
      } else return;
      event.preventDefault();
    },
  },
};
