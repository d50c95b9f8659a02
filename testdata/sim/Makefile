# Builds the simulator into OUT.
OUT ?= ../../bin/sim
FLAGS = -O2 -Wall -Wextra -pthread
STATE = machine.c memory.c
NVML = nvml.c nvml_lists.c nvml_work.c
LIB = libnvidia-ml.so.1
LIBS = $(OUT)/$(LIB) $(OUT)/old/$(LIB) $(OUT)/wide/$(LIB) $(OUT)/stub/$(LIB)

all: $(LIBS) $(OUT)/foreign/$(LIB) $(OUT)/simjob $(OUT)/floor $(OUT)/nopidfd $(OUT)/slownames.so

$(OUT)/old/$(LIB): VARIANT = -DOLD
$(OUT)/wide/$(LIB): VARIANT = -DWIDE_ENTRIES
$(OUT)/stub/$(LIB): VARIANT = -DSTUB
$(LIBS): $(NVML) $(STATE) nvml.h sim.h
	@mkdir -p $(@D)
	$(CC) $(FLAGS) $(VARIANT) -shared -fPIC -fvisibility=hidden -Wl,-soname,$(LIB) -o $@ $(NVML) $(STATE) -ldl

# A library of the right name that is not NVML.
$(OUT)/foreign/$(LIB): machine.c sim.h
	@mkdir -p $(@D)
	$(CC) $(FLAGS) -shared -fPIC -o $@ machine.c

$(OUT)/simjob: simjob.c cuda.c $(STATE) sim.h cuda.h
	@mkdir -p $(@D)
	$(CC) $(FLAGS) -o $@ simjob.c cuda.c $(STATE)

$(OUT)/%: %.c
	@mkdir -p $(@D)
	$(CC) $(FLAGS) -o $@ $< -ldl

$(OUT)/%.so: %.c
	@mkdir -p $(@D)
	$(CC) $(FLAGS) -shared -fPIC -o $@ $< -ldl
