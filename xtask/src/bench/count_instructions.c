// A plugin for QEMU 7 or 8 that logs how many instructions a program of one thread executes.
// Debian installs no header for plugins, so the few calls are declared here.

#include <inttypes.h>
#include <stddef.h>
#include <stdio.h>

void qemu_plugin_register_vcpu_tb_trans_cb(uint64_t plugin, void (*call)(uint64_t, void *));
void qemu_plugin_register_vcpu_tb_exec_cb(void *block, void (*call)(unsigned, void *), int flags,
                                          void *data);
void qemu_plugin_register_atexit_cb(uint64_t plugin, void (*call)(uint64_t, void *), void *data);
size_t qemu_plugin_tb_n_insns(const void *block);
void qemu_plugin_outs(const char *text);

int qemu_plugin_version = 1;
static uint64_t executed;

static void count(unsigned cpu, void *instructions) { executed += (uintptr_t)instructions; }

static void translate(uint64_t plugin, void *block) {
  qemu_plugin_register_vcpu_tb_exec_cb(block, count, 0, (void *)qemu_plugin_tb_n_insns(block));
}

static void report(uint64_t plugin, void *data) {
  char text[32];
  snprintf(text, sizeof text, "%" PRIu64 "\n", executed);
  qemu_plugin_outs(text);
}

int qemu_plugin_install(uint64_t plugin, const void *info, int count, char **arguments) {
  qemu_plugin_register_vcpu_tb_trans_cb(plugin, translate);
  qemu_plugin_register_atexit_cb(plugin, report, NULL);
  return 0;
}
