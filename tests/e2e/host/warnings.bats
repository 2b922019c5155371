#!/usr/bin/env bats
# Warnings in a run that has already had much to say.
load ../helpers

@test "a warning is printed once after more than a thousand hidden messages" {
    cat >plugin.c <<'END'
void enter(void (*callback)(void)) { callback(); __asm__ volatile(""); }
END
    cat >app.c <<'END'
#include <dlfcn.h>
__attribute__((noinline)) void tick(void) { __asm__ volatile("" ::: "memory"); }
int main(int count, char **paths)
{
    for (int i = 1; i < count; i++)
        ((void (*)(void (*)(void)))dlsym(dlopen(paths[i], RTLD_NOW), "enter"))(tick);
}
END
    gcc -O2 -g -o app app.c
    gcc -O2 -g -shared -fPIC -o plugin.so plugin.c
    strip -o stripped.so plugin.so
    head -c -600 plugin.so >damaged.so
    # Each stripped file has a message of its own, which only -v shows.
    mkdir plugins
    for hundred in {10..20}; do
        tee plugins/"$hundred"{00..99}.so <stripped.so >/dev/null
    done
    "$STACKTAP" trace ./app:tick -f json -o out -- ./app plugins/* ./damaged.so ./damaged.so 2>err
    assert_json out '[stacks[].user.frames[].object // empty] | unique | length > 1100'
    assert_equal "$(grep -c 'damaged.so is truncated' err)" 1
}
