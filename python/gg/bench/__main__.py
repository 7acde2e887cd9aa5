from gg.bench._program import main

main()
