// Draws the rows of outline.py as text, and moves the focus between them.
export default {
  template: `
    <div class="json-tree" role="tree" :aria-label="words.tree" @keydown="onKey">
      <div v-for="row in rows" :key="row.id" class="json-row" role="treeitem" :data-id="row.id"
           :aria-level="row.level + 1" :aria-expanded="row.open" :style="{'--level': row.level}"
           :tabindex="row.id === current.id ? 0 : -1"
           @focus="focused = row.id" @click="onClick(row)">
        <span v-if="row.name !== null" class="json-name" :class="'json-name-of-' + row.kind"
              v-text="row.name"></span>
        <span class="json-value" :class="'json-' + row.kind" v-text="row.text"></span>
        <span v-if="row.size" class="json-size" v-text="row.size"></span>
        <span v-if="notice.id === row.id" class="json-notice" role="status" v-text="notice.text"></span>
        <button v-else class="json-copy" type="button" tabindex="-1" :aria-label="words.copy"
                @click.stop="$emit('take', row.id)"></button>
      </div>
    </div>`,
  props: { rows: Array, words: Object },
  emits: ["toggle", "take"],
  data: () => ({ focused: "0", notice: {} }),
  computed: {
    current() {
      return this.rows.find((row) => row.id === this.focused) ?? this.rows[0];
    },
  },
  methods: {
    onClick(row) {
      const isSelecting = !getSelection().isCollapsed && getSelection().toString().trim();
      if ("open" in row && !isSelecting) this.$emit("toggle", row.id);
    },
    onKey(event) {
      if (event.ctrlKey || event.metaKey || event.altKey) return;
      const row = this.current;
      const place = this.rows.indexOf(row);
      const parent = row.id.slice(0, row.id.lastIndexOf("."));
      const move = (to) => this.$el.children[to]?.focus();
      const toggle = () => "open" in row && this.$emit("toggle", row.id);
      const action = {
        arrowdown: () => move(place + 1),
        arrowup: () => move(place - 1),
        arrowright: () => (row.open ? move(place + 1) : toggle()),
        arrowleft: () => (row.open ? toggle() : move(this.rows.findIndex((one) => one.id === parent))),
        home: () => move(0),
        end: () => move(this.rows.length - 1),
        enter: toggle,
        " ": toggle,
        c: () => this.$emit("take", row.id),
      }[event.key.toLowerCase()];
      if (!action) return;
      event.preventDefault();
      event.stopPropagation();
      action();
    },
    async copyFrom(url, id) {
      try {
        const response = await fetch(url);
        if (!response.ok) throw new Error(response.statusText);
        await navigator.clipboard.writeText(await response.text());
        this.notice = { id, text: this.words.copied };
      } catch {
        this.notice = { id, text: this.words.failed };
      }
      clearTimeout(this.timer);
      this.timer = setTimeout(() => (this.notice = {}), 1500);
    },
  },
};
