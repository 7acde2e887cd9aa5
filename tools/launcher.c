/* Each program is this file, with GG_TOOL set to the function of libgg that is its body. */

int GG_TOOL(int argc, char **argv);

int main(int argc, char **argv) { return GG_TOOL(argc, argv); }
