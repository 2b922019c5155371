# `make` builds build/stacktap and installs nothing.
VERSION := 0.1.0
BUILD ?= build
CLANG ?= clang
CFLAGS ?= -O2 -g

WARNINGS := -Wall -Wextra -Wshadow -Wstrict-prototypes -Wmissing-prototypes -Wformat=2 -Wundef \
	-Wvla $(if $(CI),-Werror)
OWN_CPPFLAGS := -D_GNU_SOURCE -DSTACKTAP_VERSION='"$(VERSION)"' -Iuser -Ibpf -Ivmlinux-headers -I$(BUILD)
OWN_CFLAGS := -std=gnu17 -pthread $(WARNINGS)
LIBS := -Wl,--as-needed -lbpf -ldw -lelf -lzstd -llzma -lz -liberty -lZydis -lpcap -ljson-c -lprotobuf-c -lxxhash -lm

SOURCES := $(wildcard user/*/*.c)
OBJECTS := $(SOURCES:%.c=$(BUILD)/%.o)
LIBRARY := $(BUILD)/libstacktap.a

$(BUILD)/stacktap: $(filter $(BUILD)/user/cli/%,$(OBJECTS)) $(LIBRARY)
	$(CC) $(OWN_CFLAGS) $(CFLAGS) $(LDFLAGS) -o $@ $^ $(LIBS)

$(LIBRARY): $(filter-out $(BUILD)/user/cli/%,$(OBJECTS))
	rm -f $@ && $(AR) qcs $@ $^

$(BUILD)/%.o: %.c
	@mkdir -p $(@D)
	$(CC) $(OWN_CPPFLAGS) $(CPPFLAGS) $(OWN_CFLAGS) $(CFLAGS) -MMD -MP -c -o $@ $<

-include $(OBJECTS:.o=.d)
