"""A family's conversation layout in Jinja, for stock transformers and for servers."""

import json

from .families import Family

_MARKUP = (
    "system",
    "first_user",
    "next_user",
    "assistant",
    "end",
    "after_scene",
    "after_crop",
    "reply_lead",
    "placeholder",
)
_TEMPLATE = """\
{%- set has_system = messages[0].role in ("system", "developer") -%}
{%- for message in messages -%}
  {%- set found = namespace(parts=[], examples_end=0) -%}
  {%- if message.content is string -%}
    {%- set found.parts = [{"type": "text", "text": message.content}] -%}
  {%- else -%}
    {#- vLLM passes a message as parts only to a template that has this very loop. -#}
    {%- for part in message.content -%}{%- set found.parts = found.parts + [part] -%}{%- endfor -%}
  {%- endif -%}
  {%- set parts = found.parts -%}
  {#- Where a picture stands between two texts, all up to the last text but one is examples, and keeps its order. -#}
  {%- for part in parts[:-1] -%}
    {%- if part.type == "text" and parts[-1].type == "text" and parts[-2].type != "text" -%}
      {%- set found.examples_end = loop.index -%}
    {%- endif -%}
  {%- endfor -%}
  {%- set text = parts[found.examples_end:] | selectattr("type", "equalto", "text") | map(attribute="text") | join -%}
  {%- if message.role == "assistant" -%}
    {{- assistant + (reply_lead + text.lstrip() if loop.index0 == (2 if has_system else 1) else text) -}}
  {%- elif loop.first and has_system -%}
    {{- system + text -}}
  {%- else -%}
    {{- first_user if loop.first else next_user -}}
    {%- for part in parts[:found.examples_end] -%}
      {{- part.text if part.type == "text" else placeholder -}}
    {%- endfor -%}
    {%- for part in parts[found.examples_end:] if part.type != "text" -%}
      {{- placeholder + (after_scene if text else after_crop) -}}
    {%- else -%}
      {{- reply_lead -}}
    {%- endfor -%}
    {{- text -}}
  {%- endif -%}
  {{- end -}}
{%- endfor -%}
{%- if add_generation_prompt -%}{{- assistant -}}{%- endif -%}
"""


def chat_template(family: Family) -> str:
    markup = "".join(f"{{%- set {name} = {json.dumps(getattr(family, name))} -%}}\n" for name in _MARKUP)
    return markup + _TEMPLATE
