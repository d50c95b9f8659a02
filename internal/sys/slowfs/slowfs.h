#include <stddef.h>

enum step_kind { STEP_CLOSE, STEP_MKDIR, STEP_CREATE, STEP_APPEND, STEP_SYNC, STEP_RENAME, STEP_REMOVE, STEP_TIDY };

struct step {
	enum step_kind kind;
	int number; // a descriptor, or a mode
	char *path;
	char *data; // the content, or the new path
	size_t size;
};

int gpurun_run_steps(struct step *steps, size_t count);
