# Reads `mpirun --help all`; prints, without dashes, the options that take `arguments` arguments.
$1 ~ /^-/ && gsub(/<arg[0-9]>/, "") == arguments {
    count = split($1, names, "|")
    for (i = 1; i <= count; i++) {
        sub(/^-+/, "", names[i])
        if (!seen[names[i]]++) {
            printf " %s", names[i]
        }
    }
}
END { print " " }
