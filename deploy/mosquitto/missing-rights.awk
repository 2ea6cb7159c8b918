# Prints the rules that an access list lacks. broker.sh gives it the shipped list, the passwords
# and the list in use, in that order.

function meet(user) {
    if (!(user in known)) users[++user_count] = user
    known[user]
}

function need(user, rule) {
    if ((user, rule) in has) return
    has[user, rule]
    lacks[user] = lacks[user] rule "\n"
}

{ sub(/\r$/, ""); $1 = $1 }

part == "passwords" && sub(/:.*/, "") { meet($0) }
part != "passwords" && $1 == "pattern" {
    patterns[++pattern_count] = $0
    if (part == "acl") has["", $0]
}
part == "acl" && $1 == "user" { meet(current = substr($0, 6)) }
part == "acl" && $1 == "topic" && current != "" { has[current, $0]; owner[++n] = current; rule[n] = $0 }

END {
    for (p = 1; p <= pattern_count; p++) {
        need("", patterns[p])
        for (u = 1; u <= user_count; u++) {
            line = patterns[p]
            node = users[u] ~ /^[A-Za-z0-9_-]+\/[A-Za-z0-9_-]+$/
            if (node && line !~ /%c/ && gsub(/%u/, users[u], line))
                need(users[u], "topic" substr(line, 8))
        }
    }
    for (r = 1; r <= n; r++) {
        line = rule[r]
        # A reader proves its subscription by an echo.
        if (line == "topic read swaywatch/+/+/alert") {
            need(owner[r], "topic readwrite swaywatch/_/_/echo")
            need(owner[r], "topic read swaywatch/+/+/health")
        }
        # Only a dashboard writes to the nodes, and reads their files.
        if (line == "topic write swaywatch/+/+/command" ||
            (line == "topic read swaywatch/+/+/alert" && owner[r] == "dashboard")) {
            need(owner[r], "topic write swaywatch/+/+/command")
            need(owner[r], "topic read swaywatch/+/+/reply")
            need(owner[r], "topic read swaywatch/+/+/upload")
            need(owner[r], "topic write swaywatch/+/+/download")
        }
        # A node tells the forwarders that it reads what it has received.
        if (line ~ /^topic read swaywatch\/[^\/+]+\/[^\/+]+\/raw$/)
            need(owner[r], "topic write " substr(line, 12, length(line) - 14) "receipt")
    }
    printf "%s", lacks[""]
    for (u = 1; u <= user_count; u++)
        if (lacks[users[u]] != "") printf "\nuser %s\n%s", users[u], lacks[users[u]]
}
