"""The API page is read from the source. This adds the docstrings that are built at run time."""

import griffe


class RuntimeDocstrings(griffe.Extension):
    def on_attribute_instance(self, *, attr, agent, **_):
        if attr.name == "__doc__":
            holder = attr.parent
        elif str(attr.value).startswith("_delegate("):
            holder = attr
        else:
            return
        holder.docstring = griffe.Docstring(
            griffe.dynamic_import(holder.path).__doc__,
            parent=holder,
            parser=agent.docstring_parser,
            parser_options=agent.docstring_options,
        )
