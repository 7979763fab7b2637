module example/embed

go 1.26.0
