// In place of get_group_id, which starts anew in each piece of a long launch.
static int own_group(int axis) { return get_global_id(axis) / get_local_size(axis); }
