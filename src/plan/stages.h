/* The stages: the elementwise steps of the formula that come before the norm or after it. The
 * checker, the fast paths and the passes know of a stage only through its row here. */
#ifndef NORMOPS_PLAN_STAGES_H
#define NORMOPS_PLAN_STAGES_H

#include "operands.h"

/* In the order of the formula, so a set of these bits is an ordered list. */
typedef enum {
  INPUT_BIAS,
  GATE_BEFORE,
  RESIDUAL,
  GATE_AFTER,
  ACTIVATION,
  ROTARY_ADJACENT,
  ROTARY_HALVES,
  QUANTIZE,
  STAGE_COUNT
} Stage;

enum {
  BEFORE_NORM = BIT(GATE_AFTER) - 1,
  AFTER_NORM = BIT(STAGE_COUNT) - 1 - BEFORE_NORM,
  ROTARY = BIT(ROTARY_ADJACENT) | BIT(ROTARY_HALVES),
};

/* What a piece of a line may not cut. For all but the first, a line must be x's last axis. */
typedef enum { ONE_ELEMENT, ONE_PAIR, ONE_BLOCK, ONE_LINE } Grain;

typedef struct {
  unsigned operands; /* the stage is in a call that has one of these, */
  uint32_t flags;    /* and one of these. Either set may be empty. */
  bool activated;    /* it applies the call's activation, unless an earlier stage has */
  Operation operation;
  Grain grain;
  normops_status in_backward; /* NORMOPS_OK, or how backward refuses it */
} StageRow;

#define OR_FLAG(NAME, ...) | NORMOPS_##NAME
#define ACTIVATION_FLAGS (0U EACH_ACTIVATION(OR_FLAG, ))

static const StageRow stage_table[STAGE_COUNT] = {
    [INPUT_BIAS] = {BIT(OP_INPUT_BIAS), 0, false, ADD, ONE_ELEMENT, NORMOPS_INVALID_ARGUMENT},
    [GATE_BEFORE] = {BIT(OP_GATE), NORMOPS_GATE_FIRST, true, MULTIPLY, ONE_ELEMENT,
                     NORMOPS_UNSUPPORTED},
    [RESIDUAL] = {BIT(OP_RESIDUAL), 0, false, ADD, ONE_ELEMENT, NORMOPS_INVALID_ARGUMENT},
    [GATE_AFTER] = {BIT(OP_GATE), 0, true, MULTIPLY, ONE_ELEMENT, NORMOPS_UNSUPPORTED},
    [ACTIVATION] = {0, ACTIVATION_FLAGS, true, CONVERT, ONE_ELEMENT, NORMOPS_UNSUPPORTED},
    [ROTARY_ADJACENT] = {ROTARY_TABLES, NORMOPS_ROTARY_ADJACENT, false, ROTATE_ADJACENT, ONE_PAIR,
                         NORMOPS_UNSUPPORTED},
    [ROTARY_HALVES] = {ROTARY_TABLES, 0, false, ROTATE_HALVES, ONE_LINE, NORMOPS_UNSUPPORTED},
    [QUANTIZE] = {BIT(OP_Q), 0, false, CONVERT, ONE_BLOCK, NORMOPS_UNSUPPORTED},
};

/* The stages that these operands and flags ask for. Each uses up what brought it in. */
INLINE unsigned stages_of(unsigned operands, uint32_t flags) {
  unsigned stages = 0;
  UNROLLED
  for (int stage = 0; stage < STAGE_COUNT; stage++) {
    const StageRow *row = &stage_table[stage];
    if ((row->operands && !(operands & row->operands)) || (row->flags && !(flags & row->flags)))
      continue;
    stages |= BIT(stage);
    operands &= ~row->operands;
    flags &= ~(row->flags | (row->activated ? ACTIVATION_FLAGS : 0));
  }
  return stages;
}

INLINE unsigned operands_of(unsigned stages) {
  unsigned operands = 0;
  EACH_BIT (stage, stages)
    operands |= stage_table[stage].operands;
  return operands;
}

#define SET_IF_FLAG(NAME, function, flags, operation)                                              \
  if (NORMOPS_##NAME & (flags))                                                                    \
    (operation) = APPLY_##NAME;

/* What a stage's kernel computes in a call with these flags. */
INLINE Operation operation_of(Stage stage, uint32_t flags) {
  Operation activation = CONVERT;
  EACH_ACTIVATION(SET_IF_FLAG, flags, activation)
  return stage_table[stage].operation + (stage_table[stage].activated ? activation : 0);
}

#endif
