/* The numbers of DWARF 5, chapter 7, that only readers of variables and types need. */
#pragma once

enum {
    DW_TAG_array_type = 0x01,
    DW_TAG_enumeration_type = 0x04,
    DW_TAG_member = 0x0d,
    DW_TAG_pointer_type = 0x0f,
    DW_TAG_reference_type = 0x10,
    DW_TAG_subroutine_type = 0x15,
    DW_TAG_variant = 0x19,
    DW_TAG_ptr_to_member_type = 0x1f,
    DW_TAG_subrange_type = 0x21,
    DW_TAG_base_type = 0x24,
    DW_TAG_enumerator = 0x28,
    DW_TAG_template_type_parameter = 0x2f,
    DW_TAG_variant_part = 0x33,
    DW_TAG_rvalue_reference_type = 0x42,
};

enum {
    DW_AT_byte_size = 0x0b,
    DW_AT_discr = 0x15,
    DW_AT_discr_value = 0x16,
    DW_AT_const_value = 0x1c,
    DW_AT_containing_type = 0x1d,
    DW_AT_lower_bound = 0x22,
    DW_AT_upper_bound = 0x2f,
    DW_AT_artificial = 0x34,
    DW_AT_calling_convention = 0x36,
    DW_AT_count = 0x37,
    DW_AT_data_member_location = 0x38,
    DW_AT_decl_column = 0x39,
    DW_AT_encoding = 0x3e,
    DW_AT_frame_base = 0x40,
    DW_AT_type = 0x49,
    DW_AT_loclists_base = 0x8c,
    DW_AT_LLVM_tag_offset = 0x3e03,
};

enum {
    DW_ATE_boolean = 0x02,
    DW_ATE_float = 0x04,
    DW_ATE_signed = 0x05,
    DW_ATE_UTF = 0x10,
    DW_CC_nocall = 0x03,
};

enum {
    DW_LANG_Fortran77 = 0x07,
    DW_LANG_Fortran90 = 0x08,
    DW_LANG_Fortran95 = 0x0e,
    DW_LANG_Rust = 0x1c,
    DW_LANG_Fortran03 = 0x22,
    DW_LANG_Fortran08 = 0x23,
};

enum {
    DW_OP_addr = 0x03,
    DW_OP_deref = 0x06,
    DW_OP_plus_uconst = 0x23,
    DW_OP_reg0 = 0x50,
    DW_OP_reg31 = 0x6f,
    DW_OP_breg0 = 0x70,
    DW_OP_breg31 = 0x8f,
    DW_OP_fbreg = 0x91,
    DW_OP_stack_value = 0x9f,
    DW_OP_addrx = 0xa1,
    DW_OP_GNU_addr_index = 0xfb,
};

enum {
    DW_LLE_end_of_list = 0x00,
    DW_LLE_base_addressx = 0x01,
    DW_LLE_startx_endx = 0x02,
    DW_LLE_startx_length = 0x03,
    DW_LLE_offset_pair = 0x04,
    DW_LLE_default_location = 0x05,
    DW_LLE_base_address = 0x06,
    DW_LLE_start_end = 0x07,
    DW_LLE_start_length = 0x08,
};
