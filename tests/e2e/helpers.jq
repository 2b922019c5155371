# A claim about each member of an empty list holds, so what picks members fails if it finds none.

# On the array of all lines of stacktap's JSON output:
def stacks_if_any: map(select(.type == "hit" or .type == "stack"));
def stacks: stacks_if_any | select(length > 0) // error("there is no hit or stack");
def summary: last | select(.type == "summary") // error("the last line is no summary");

# On an array of hits or counted stacks: the share of their hits for which the condition holds.
def share(condition): (map(select(condition) | .count // 1) | add // 0) / (map(.count // 1) | add);

# On one stack, such as .user:
def functions: [.frames[]?.function];
def in_order($wanted): reduce functions[] as $name ($wanted; if .[0] == $name then .[1:] else . end) == [];
def frame($name): (.frames[] | select(.function == $name)) // error("no frame is in \($name)");
def sketch: "\([.frames[]? | .function // .address] | join(" ")) (\(.end))";

# On a number. $amount is a number as text, "some" or "any".
def amounts_to($amount):
    if $amount == "any" then . >= 0 elif $amount == "some" then . > 0 else . == ($amount | tonumber) end;
