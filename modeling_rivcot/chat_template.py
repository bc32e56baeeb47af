"""A family's conversation layout in Jinja, for stock transformers and for servers."""

import json

from .families import Family

_MARKUP = (
    "system",
    "first_user",
    "next_user",
    "assistant",
    "end",
    "user_end",
    "after_scene",
    "picture_lead",
    "reply_lead",
    "placeholder",
)
_TEMPLATE = """\
{%- set has_system = messages[0].role in ("system", "developer") -%}
{%- for message in messages -%}
  {%- set found = namespace(parts=[], texts=0, last_inner=0, between=false) -%}
  {%- if message.content is string -%}
    {%- set found.parts = [{"type": "text", "text": message.content}] -%}
  {%- else -%}
    {#- vLLM passes a message as parts only to a template that has this very loop. -#}
    {%- for part in message.content -%}{%- set found.parts = found.parts + [part] -%}{%- endfor -%}
  {%- endif -%}
  {%- set parts = found.parts -%}
  {#- The pictures come first, unless one stands between two texts. -#}
  {%- for part in parts -%}
    {%- if part.type == "text" -%}
      {%- set found.between = found.last_inner > 0 -%}{%- set found.texts = found.texts + 1 -%}
    {%- elif found.texts -%}
      {%- set found.last_inner = loop.index -%}
    {%- endif -%}
  {%- endfor -%}
  {%- set text = parts | selectattr("type", "equalto", "text") | map(attribute="text") | join -%}
  {%- set turn = loop.index0 - (1 if has_system else 0) -%}
  {%- if message.role == "assistant" -%}
    {{- assistant + (reply_lead + text.lstrip() if turn == 1 else text) + end -}}
  {%- elif turn < 0 -%}
    {{- system + text + user_end -}}
  {%- else -%}
    {%- set has_examples = found.between and turn == 0 and parts[0].type == "text" -%}
    {%- set ordered = parts if found.between else parts | rejectattr("type", "equalto", "text") | list -%}
    {{- first_user if loop.first else next_user -}}
    {{- picture_lead if has_examples or (ordered and ordered[0].type != "text") else reply_lead -}}
    {%- for part in ordered -%}
      {%- set leads = not (ordered[:loop.index] | selectattr("type", "equalto", "text") | list) -%}
      {{- part.text if part.type == "text" else placeholder -}}
      {{- after_scene if leads or (has_examples and loop.index == found.last_inner) else "" -}}
    {%- endfor -%}
    {{- ("" if found.between else text) + user_end -}}
  {%- endif -%}
{%- endfor -%}
{%- if add_generation_prompt -%}{{- assistant -}}{%- endif -%}
"""


def chat_template(family: Family) -> str:
    markup = "".join(f"{{%- set {name} = {json.dumps(getattr(family, name))} -%}}\n" for name in _MARKUP)
    return markup + _TEMPLATE
