// An RV32I core that runs one instruction a cycle and reports it as RVFI does. It has no CSRs:
// what it does not know sets rvfi_trap. The bench is its memory.
module core (
    input clock,
    output [31:0] fetch_addr,
    input [31:0] fetch_data,
    output [31:0] load_addr,
    input [31:0] load_data,

    output reg rvfi_valid,
    output reg rvfi_trap,
    output reg [31:0] rvfi_pc_rdata,
    output reg [31:0] rvfi_insn,
    output reg [4:0] rvfi_rd_addr,
    output reg [31:0] rvfi_rd_wdata,
    output reg [31:0] rvfi_mem_addr,
    output reg [3:0] rvfi_mem_rmask,
    output reg [3:0] rvfi_mem_wmask,
    output reg [31:0] rvfi_mem_rdata,
    output reg [31:0] rvfi_mem_wdata
);
  localparam LOAD = 7'h03, OP_IMM = 7'h13, AUIPC = 7'h17, STORE = 7'h23, OP = 7'h33, LUI = 7'h37,
      BRANCH = 7'h63, JALR = 7'h67, JAL = 7'h6f;

  reg [31:0] pc = 32'h80000000;
  reg [31:0] x[0:31];

  wire [31:0] insn = fetch_data;
  wire [6:0] opcode = insn[6:0];
  wire [2:0] funct3 = insn[14:12];
  wire [31:0] a = insn[19:15] == 0 ? 0 : x[insn[19:15]];
  wire [31:0] b = insn[24:20] == 0 ? 0 : x[insn[24:20]];
  wire [31:0] imm_i = {{20{insn[31]}}, insn[31:20]};
  wire [31:0] imm_s = {imm_i[31:5], insn[11:7]};
  wire [31:0] imm_b = {imm_i[31:12], insn[7], insn[30:25], insn[11:8], 1'b0};
  wire [31:0] imm_j = {imm_i[31:20], insn[19:12], insn[20], insn[30:21], 1'b0};
  wire [31:0] operand = opcode == OP ? b : imm_i;
  wire [31:0] shifted = $signed(a) >>> operand[4:0];
  wire [3:0] mask = {funct3[1], funct3[1], funct3[1] | funct3[0], 1'b1};
  wire holds = !funct3[2] ? a == b : funct3[1] ? a < b : $signed(a) < $signed(b);
  wire is_hart_id = insn[31:12] == 20'hf1402 && opcode == 7'h73;

  assign fetch_addr = pc;
  assign load_addr = a + (opcode == STORE ? imm_s : imm_i);

  reg [31:0] computed, loaded, result, next_pc;
  reg writes, is_known;
  always @* begin
    case (funct3)
      0: computed = opcode == OP && insn[30] ? a - operand : a + operand;
      1: computed = a << operand[4:0];
      2: computed = {31'b0, $signed(a) < $signed(operand)};
      3: computed = {31'b0, a < operand};
      4: computed = a ^ operand;
      5: computed = insn[30] ? shifted : a >> operand[4:0];
      6: computed = a | operand;
      7: computed = a & operand;
    endcase
    case (funct3[1:0])
      0: loaded = {{24{load_data[7] & !funct3[2]}}, load_data[7:0]};
      1: loaded = {{16{load_data[15] & !funct3[2]}}, load_data[15:0]};
      default: loaded = load_data;
    endcase

    {writes, is_known, result, next_pc} = {2'b11, 32'b0, pc + 32'd4};
    case (opcode)
      LUI: result = {insn[31:12], 12'b0};
      AUIPC: result = pc + {insn[31:12], 12'b0};
      OP, OP_IMM: result = computed;
      LOAD: result = loaded;
      STORE: writes = 0;
      BRANCH: {writes, next_pc} = {1'b0, holds ^ funct3[0] ? pc + imm_b : pc + 32'd4};
      JAL: {result, next_pc} = {pc + 32'd4, pc + imm_j};
      JALR: {result, next_pc} = {pc + 32'd4, (a + imm_i) & ~32'd1};
      default: {writes, is_known} = {2{is_hart_id}};
    endcase
  end

  always @(posedge clock) begin
    pc <= next_pc;
    if (writes) x[insn[11:7]] <= result;
    rvfi_valid <= 1;
    rvfi_trap <= !is_known;
    rvfi_pc_rdata <= pc;
    rvfi_insn <= insn;
    rvfi_rd_addr <= writes ? insn[11:7] : 0;
    rvfi_rd_wdata <= result;
    rvfi_mem_addr <= load_addr;
    rvfi_mem_rmask <= opcode == LOAD ? mask : 0;
    rvfi_mem_wmask <= opcode == STORE ? mask : 0;
    rvfi_mem_rdata <= load_data;
    rvfi_mem_wdata <= b;
  end
endmodule
