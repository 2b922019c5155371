#include "object/packages.h"

#include "base/file.h"

enum family {
    UNKNOWN,
    DEBIAN,
    UBUNTU,
    REDHAT,
    SUSE
};

static enum family family_of(const char *os_release)
{
    static const struct {
        const char *name;
        enum family family;
    } names[] = {{"ubuntu", UBUNTU}, {"debian", DEBIAN}, {"fedora", REDHAT},
                 {"rhel", REDHAT},   {"suse", SUSE},     {"sles", SUSE}};
    SCOPED(text) struct text ids = {0};
    for (const char *line = os_release; *line;) {
        size_t length = strcspn(line, "\n");
        if (starts_with(line, "ID=") || starts_with(line, "ID_LIKE="))
            text_append(&ids, line, length);
        line += length + (line[length] == '\n');
    }
    for (size_t i = 0; i < ARRAY_SIZE(names); i++)
        if (strstr(text_string(&ids), names[i].name))
            return names[i].family;
    return UNKNOWN;
}

char *package_for_kernel(const char *os_release, const char *release)
{
    const char *plus = strrchr(release, '+'), *dash = strrchr(release, '-');
    switch (family_of(os_release)) {
    case DEBIAN:
        return xformat("apt install linux-image-%s-dbg", release);
    case UBUNTU:
        return xformat("apt install linux-image-%s-dbgsym (from the ddebs archive)", release);
    case REDHAT:
        /* The flavour follows a plus sign or, before RHEL 8, a dot. */
        if (plus)
            return xformat("dnf debuginfo-install kernel-%s-%.*s", plus + 1, (int)(plus - release),
                           release);
        if (ends_with(release, ".debug"))
            return xformat("dnf debuginfo-install kernel-debug-%.*s",
                           (int)(strlen(release) - strlen(".debug")), release);
        return xformat("dnf debuginfo-install kernel-%s", release);
    case SUSE:
        return xformat("zypper install kernel-%s-debuginfo (version %.*s)",
                       dash ? dash + 1 : "default",
                       (int)(dash ? (size_t)(dash - release) : strlen(release)), release);
    case UNKNOWN:
        break;
    }
    return xformat("install the debug package of kernel %s", release);
}

char *package_advice(const struct object *object)
{
    SCOPED(heap) char *os_release = file_contents("/etc/os-release");
    if (object_is_kernel(object)) {
        SCOPED(heap) char *install = package_for_kernel(os_release ?: "", object->release ?: "");
        return xformat("for lines and inline frames: %s, pass -k VMLINUX, or set DEBUGINFOD_URLS",
                       install);
    }
    static const char *const kinds[] = {"debug", "-dbgsym or -dbg", "-dbgsym or -dbg", "-debuginfo",
                                        "-debuginfo"};
    return xformat(
        "build it with -g, install its %s package, pass --debug-dir, or set DEBUGINFOD_URLS",
        kinds[family_of(os_release ?: "")]);
}
