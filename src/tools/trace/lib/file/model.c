#include "tools/trace/lib/file/model.h"

static const struct st_successors no_successors = {
    {ST_NO_BLOCK, ST_NO_BLOCK, ST_NO_BLOCK, ST_NO_BLOCK}};

bool st_path_model_grow(struct st_path_model *model, size_t blocks)
{
    while (model->rows.count <= blocks) {
        if (!st_vec_push(&model->rows, no_successors)) {
            return false;
        }
    }
    return true;
}

void st_path_model_reset(struct st_path_model *model)
{
    ST_VEC_EACH (row, &model->rows) {
        *row = no_successors;
    }
    memset(model->row_of_hart, 0, sizeof model->row_of_hart);
}

bool st_detail_model_grow(struct st_detail_model *model, size_t blocks)
{
    /* One slot more, so that an empty shape points somewhere. */
    return st_vec_extend(&model->shapes, blocks) && st_vec_reserve(&model->slots, 1);
}

bool st_detail_model_reshape(struct st_detail_model *model, uint32_t block, uint32_t count)
{
    struct st_shape *shape = &model->shapes.items[block];
    if (count > shape->capacity) {
        /* Doubling keeps the slots that are left behind fewer than those in use. */
        uint32_t capacity = (uint32_t)st_max(count, 2ULL * shape->capacity);
        if (model->slots.count + capacity > UINT32_MAX ||
            !st_vec_reserve(&model->slots, capacity)) {
            return false;
        }
        shape->first_slot = (uint32_t)model->slots.count;
        shape->capacity = capacity;
        model->slots.count += capacity;
    }
    shape->count = count;
    memset(model->slots.items + shape->first_slot, 0, count * sizeof(struct st_model_slot));
    return true;
}

void st_detail_model_reset(struct st_detail_model *model)
{
    ST_VEC_EACH (shape, &model->shapes) {
        *shape = (struct st_shape){0};
    }
    model->slots.count = 0;
    model->previous_address = model->previous_value = 0;
}

void st_detail_model_free(struct st_detail_model *model)
{
    st_vec_free(&model->shapes);
    st_vec_free(&model->slots);
}
