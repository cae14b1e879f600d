"""Chinese for results, JSON trees and copied calls."""

TEXTS = {
    "JSON tree. Arrow keys move, and C copies a value.": "JSON 树。方向键移动，按 C 复制值。",
    "Copy value": "复制值",
    "Value copied": "已复制",
    "The browser refused to copy": "浏览器不允许复制",
}
