"""The header, the shared widgets and the Explore tab."""

TEXTS = {
    "Explore": "浏览",
    "Traffic": "流量",
    "History": "历史",
    "Views": "视图",
    "Shortcut: {key}": "快捷键：{key}",
    "Theme: system": "主题：跟随系统",
    "Theme: light": "主题：浅色",
    "Theme: dark": "主题：深色",
    "Copy": "复制",
    "Copied": "已复制",
    "Connecting": "正在连接",
    "Waiting for login": "等待登录",
    "Connected": "已连接",
    "Not connected": "未连接",
    "No server to inspect": "没有可调试的服务器",
    "This folder has no config.toml or server.py. "
    "Stop this command, and run it again with a server or a trace file.": (
        "当前目录下没有 config.toml 或 server.py。请结束本命令，指定服务器或跟踪文件后重新运行。"
    ),
}
