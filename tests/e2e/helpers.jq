# On the array of all lines of stacktap's JSON output:
def stacks: map(select(.type == "hit" or .type == "stack"));
def summary: last | select(.type == "summary") // error("the last line is no summary");

# On one stack, such as .user:
def functions: [.frames[]?.function];
def in_order($wanted): reduce functions[] as $name ($wanted; if .[0] == $name then .[1:] else . end) == [];
def sketch: "\([.frames[]? | .function // .address] | join(" ")) (\(.end))";

# On a number. $amount is a number as text, "some" or "any".
def amounts_to($amount):
    if $amount == "any" then . >= 0 elif $amount == "some" then . > 0 else . == ($amount | tonumber) end;
