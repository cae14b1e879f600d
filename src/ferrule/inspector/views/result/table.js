// Draws one page of a table as text. Sorting and paging happen in tables.py.
export default {
  template: `
    <div class="result-table">
      <table>
        <thead><tr>
          <th class="result-position" scope="col">#</th>
          <th v-for="(name, column) in columns" scope="col" :class="{'result-right': isNumeric(column)}"
              :aria-sort="column === sortedBy ? (descending ? 'descending' : 'ascending') : null">
            <button type="button" @click="$emit('sort', column)" v-text="name"></button>
          </th>
        </tr></thead>
        <tbody>
          <tr v-for="(row, place) in rows" :key="row.at" :tabindex="place ? -1 : 0"
              :class="{'result-picked': row.at === picked}"
              @click="$emit('pick', row.at)" @keydown.enter.exact="$emit('pick', row.at)"
              @keydown.down.prevent="$event.target.nextElementSibling?.focus()"
              @keydown.up.prevent="$event.target.previousElementSibling?.focus()">
            <td class="result-position" v-text="row.at + 1"></td>
            <td v-for="([text, kind], column) in row.cells" v-text="text"
                :class="['result-cell-' + kind, {'result-right': isNumeric(column)}]"></td>
          </tr>
        </tbody>
      </table>
    </div>`,
  props: { columns: Array, rows: Array, sortedBy: Number, descending: Boolean, picked: Number },
  emits: ["sort", "pick"],
  watch: {
    "rows.0.at"() {
      this.$el.scrollTop = 0;
    },
  },
  methods: {
    isNumeric(column) {
      return this.rows.every((row) => !["string", "json"].includes(row.cells[column][1]));
    },
  },
};
