"""The keys of the triage screen, in the sections that its help shows."""

from textual.binding import Binding, BindingType

DECIDE: list[BindingType] = [
    Binding("g", "label('good')", "good", tooltip="Label it good"),
    Binding("b", "label('bad')", "bad", tooltip="Label it bad"),
    Binding("d", "label('deferred')", "defer", tooltip="Leave it for the end of the queue", show=False),
    Binding("n", "note", tooltip="Write a note on it", show=False),
    Binding("p", "promote(False)", "promote", tooltip="Make a case that catches this bug"),
    Binding("P", "promote(True)", tooltip="Make a case that keeps this good behaviour", show=False),
    Binding("B", "label_mode", tooltip="Label every unread trace of its failure mode bad", show=False),
    Binding("u", "undo", "undo", tooltip="Take back the last label or note"),
]
READ: list[BindingType] = [
    Binding("enter,l,right", "read", "read", tooltip="Move into the trace"),
    Binding("escape,h,left", "back", "back", tooltip="Back to the queue; then clear the search"),
    Binding("space,ctrl+d", "page(1)", tooltip="Scroll the trace down", show=False),
    Binding("backspace,ctrl+u", "page(-1)", tooltip="Scroll the trace up", show=False),
    Binding("e", "notable", tooltip="Go to its next error, change or search hit", show=False),
    Binding("x", "open_all", tooltip="Open or fold everything", show=False),
    Binding("t", "spans", tooltip="Switch between the conversation and the span tree", show=False),
    Binding("s", "compare", tooltip="Show a similar good trace alongside", show=False),
    Binding("z", "zoom", tooltip="Give the trace the whole screen", show=False),
    Binding("o", "open", tooltip="Open it in Langfuse", show=False),
    Binding("y", "copy", tooltip="Copy its id", show=False),
]
FIND: list[BindingType] = [
    Binding("slash", "search", "search", tooltip="Search and filter"),
    Binding("m", "modes", tooltip="List the failure modes, and read one", show=False),
    Binding("a", "show_done", tooltip="Show or hide what is labelled or promoted", show=False),
    Binding("question_mark", "help", "keys", tooltip="This list"),
    Binding("q", "app.quit", "quit", tooltip="Quit. Everything is saved as you go"),
]
