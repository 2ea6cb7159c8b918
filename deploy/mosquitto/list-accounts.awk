# Prints a line for each account. broker.sh gives it the passwords, the access list and the open
# enrolments, in that order.

function note(user, text) { notes[user] = notes[user] (notes[user] == "" ? "" : ", ") text }

{ sub(/\r$/, ""); $1 = $1 }

part == "passwords" && sub(/:.*/, "") { state[$0] = "active" }
part == "acl" && $1 == "user" && !((user = substr($0, 6)) in state) { state[user] = "no-password" }
part == "acl" && $0 == "topic deny #" { state[user] = "revoked" }
part == "acl" && $0 == "topic write swaywatch/+/+/command" { kind[user] = "dashboard" }
part == "acl" && $2 == "read" && split($3, topic, "/") == 4 && topic[4] == "raw" {
    note(user, "reads " topic[3])
}
part == "acl" && $3 ~ /^homeassistant\// { note(user, "Home Assistant") }
part == "enrolments" {
    if (!($2 in state)) state[$2] = "invited"
    note($2, sprintf("its code lasts %.1f more hours", ($3 - now) / 3600))
}

END {
    for (user in state) {
        if (user ~ /^enrol\./) continue
        if (!(user in kind)) kind[user] = user ~ /\// ? "node" : "reader"
        line = sprintf("%-32s %-10s %-12s %s", user, kind[user], state[user], notes[user])
        sub(/ +$/, "", line)
        print line
    }
}
