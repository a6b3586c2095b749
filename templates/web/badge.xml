<svg xmlns="http://www.w3.org/2000/svg" width="{{ label_width + value_width }}" height="20" role="img" aria-label="{{ title }}">
<title>{{ title }}</title>
<rect width="100%" height="20" rx="3" fill="#444d56"/>
<path d="M{{ label_width }} 0h{{ value_width - 3 }}q3 0 3 3v14q0 3-3 3h-{{ value_width - 3 }}z" fill="{% if grade == "good" %}#1a7f37{% elif grade == "fair" %}#9a6700{% elif grade == "poor" %}#b42318{% else %}#6e7781{% endif %}"/>
<g fill="#fff" font-family="Verdana,DejaVu Sans,sans-serif" font-size="11" text-anchor="middle">
<text x="{{ label_width / 2 }}" y="14">{{ label }}</text>
<text x="{{ label_width + value_width / 2 }}" y="14">{{ value }}</text>
</g>
</svg>
