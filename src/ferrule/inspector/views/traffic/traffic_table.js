// A table of any length. It has only the rows in view, and asks for others as it scrolls.
const ROW_HEIGHT = 24; // As in traffic.css.
const MARGIN_ROWS = 30;

const clock = new Intl.DateTimeFormat("sv-SE", {
  hour: "2-digit", minute: "2-digit", second: "2-digit", fractionalSecondDigits: 3,
});
const day = new Intl.DateTimeFormat("sv-SE", { dateStyle: "short" });

export default {
  template: `
    <div class="traffic-table" :class="{'traffic-audit': audit}" role="grid" tabindex="0"
         :aria-label="words.table" :aria-rowcount="total + 1" :aria-activedescendant="activeId"
         @scroll="onScroll" @keydown="onKey">
      <div class="traffic-row traffic-head" role="row" aria-rowindex="1">
        <span v-for="name in columns" role="columnheader" :class="'traffic-' + name"
              v-text="words[name]"></span>
      </div>
      <div role="rowgroup" :style="{height: total * rowHeight + 'px', paddingTop: first * rowHeight + 'px'}">
        <div v-for="(row, at) in rows" :key="row.number" :id="idOf(row.number)" class="traffic-row"
             role="row" :aria-rowindex="first + at + 2" :aria-selected="row.number === selected"
             :data-kind="row.kind" :data-status="row.status" @click="$emit('pick', row.number)">
          <span role="gridcell" class="traffic-time" :title="dateOf(row)" v-text="timeOf(row)"></span>
          <span v-if="audit" role="gridcell" class="traffic-caller" :class="{'f-muted': !row.sender}"
                v-text="row.sender || words.anonymous"></span>
          <span v-else role="gridcell" class="traffic-direction" :title="words[row.sender]"
                :aria-label="words[row.sender]" :data-sender="row.sender"
                v-text="{client: '→', server: '←'}[row.sender]"></span>
          <span role="gridcell" class="traffic-method" :title="row.method"
                v-text="row.method || words.kinds[row.kind]"></span>
          <span role="gridcell" class="traffic-name" :title="row.name" v-text="row.name"
                :data-reason="audit ? '' : row.reason"></span>
          <span role="gridcell" class="traffic-status" :class="'f-' + row.tone" :title="row.reason"
                v-text="statusOf(row)"></span>
          <span role="gridcell" class="traffic-duration">
            <i :class="{'traffic-slow': row.slow}" :style="{'--share': row.share}"></i>
            <span v-text="row.duration"></span>
          </span>
          <span v-if="audit" role="gridcell" class="traffic-reason" :title="row.reason" v-text="row.reason"></span>
          <span v-else role="gridcell" class="traffic-size" v-text="row.size"></span>
        </div>
      </div>
    </div>`,
  props: {
    rows: Array, first: Number, total: Number, selected: Number,
    following: Boolean, audit: Boolean, words: Object,
  },
  emits: ["range", "pick", "move", "leave", "dismiss"],
  data: () => ({ rowHeight: ROW_HEIGHT }),
  computed: {
    columns() {
      const [second, last] = this.audit ? ["caller", "reason"] : ["direction", "size"];
      return ["time", second, "method", "name", "status", "duration", last];
    },
    activeId() {
      return this.rows.some((row) => row.number === this.selected) ? this.idOf(this.selected) : null;
    },
  },
  mounted() {
    this.top = 0;
    // Also called when the tab is shown, by which time the browser has forgotten the position.
    this.observer = new ResizeObserver(() => this.onResize());
    this.observer.observe(this.$el);
  },
  updated() {
    if (this.following && !this.isLeaving) this.scrollTo(Infinity);
    if (!this.following) this.isLeaving = false;
  },
  unmounted() {
    this.observer.disconnect();
  },
  methods: {
    idOf(number) {
      return `traffic-row-${number}`;
    },
    dateOf(row) {
      return row.time ? day.format(row.time * 1000) : "";
    },
    timeOf(row) {
      if (!row.time) return "";
      const time = clock.format(Math.round(row.time * 1000)).replace(",", ".");
      return this.audit ? `${this.dateOf(row)} ${time.slice(0, 8)}` : time;
    },
    statusOf(row) {
      const { statuses } = this.words;
      return `${Object.hasOwn(statuses, row.status) ? statuses[row.status] : row.status} ${row.code}`.trim();
    },
    rowsInView() {
      return Math.max(Math.floor(this.$el.clientHeight / ROW_HEIGHT) - 1, 1);
    },
    scrollTo(top) {
      if (!this.$el.clientHeight) return;
      this.$el.scrollTop = Math.min(top, this.$el.scrollHeight);
      this.top = this.$el.scrollTop;
      this.askForRows();
    },
    onResize() {
      const at = this.rows.findIndex((row) => row.number === this.selected);
      if (this.following) this.scrollTo(Infinity);
      else if (at >= 0) this.reveal(this.first + at); // The details must not cover their own row.
      else this.scrollTo(this.top);
    },
    onScroll() {
      const { scrollTop, scrollHeight, clientHeight } = this.$el;
      if (!clientHeight) return;
      const isAtEnd = scrollHeight - scrollTop - clientHeight < 2;
      if (this.following && !this.isLeaving && scrollTop < this.top && !isAtEnd) {
        this.isLeaving = true;
        this.$emit("leave");
      }
      this.top = scrollTop;
      this.askForRows();
    },
    askForRows() {
      // In steps of ten, so that not each scrolled row asks anew.
      const first = Math.max(Math.floor(this.top / ROW_HEIGHT / 10) * 10 - MARGIN_ROWS, 0);
      const count = this.rowsInView() + 2 * MARGIN_ROWS + 10;
      if (this.asked !== `${first} ${count}`) this.$emit("range", { first, count });
      this.asked = `${first} ${count}`;
    },
    onKey(event) {
      const page = this.rowsInView();
      const steps = {
        ArrowUp: -1, ArrowDown: 1, PageUp: -page, PageDown: page, Home: -this.total, End: this.total,
      }[event.key];
      if (event.key === "Escape") this.$emit("dismiss");
      if (steps === undefined) return;
      event.preventDefault();
      const top = Math.ceil(this.top / ROW_HEIGHT);
      this.$emit("move", { steps, top, bottom: top + page - 1 });
    },
    reveal(index) {
      const lowest = (index + 2) * ROW_HEIGHT - this.$el.clientHeight;
      this.scrollTo(Math.min(Math.max(this.top, lowest), index * ROW_HEIGHT));
    },
    shift(rows) {
      this.top = Math.max(this.top + rows * ROW_HEIGHT, 0);
      this.scrollTo(this.top);
    },
  },
};
